package link

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the rulesets in testdata")

// childVar names, to a child in a namespace of its own, the firewall that it is to install.
const childVar = "SALLYPORT_TEST_FIREWALL"

var firewalls = map[string]Firewall{
	"closed": {ConnectionRate: 500, DNSRate: 1000},
	"open":   {Forward: true, ConnectionRate: 500, DNSRate: 1000},
}

func TestMain(m *testing.M) {
	if fw, ok := firewalls[os.Getenv(childVar)]; ok {
		err := fw.Install()
		if err == nil {
			err = syscall.Exec(os.Args[1], []string{"nft", "list", "ruleset"}, nil)
		}
		panic(err)
	}
	os.Exit(m.Run())
}

// What the kernel holds after Install, as nft prints it, must be what testdata says.
func TestKernelHoldsTheDocumentedRules(t *testing.T) {
	nft, err := exec.LookPath("nft")
	if err != nil {
		t.Skip("nft is not installed")
	}
	isolated := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		return cmd
	}
	if err := isolated(nft, "list", "ruleset").Run(); err != nil {
		t.Skipf("it needs nftables in a user namespace: %v", err)
	}
	for name := range firewalls {
		child := isolated("/proc/self/exe", nft)
		child.Env, child.Stderr = []string{childVar + "=" + name}, t.Output()
		got, err := child.Output()
		golden := filepath.Join("testdata", name+".nft")
		if err == nil && *update {
			err = os.WriteFile(golden, got, 0o644)
		}
		want, readErr := os.ReadFile(golden)
		if err := errors.Join(err, readErr); err != nil {
			t.Fatal(err)
		}
		if string(got) != string(want) {
			t.Errorf("the kernel holds this, which is not %s; if that is meant, run with -update:\n%s", golden, got)
		}
	}
}
