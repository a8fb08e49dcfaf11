package conformance

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

// GoExamples runs the examples of the Go client. They are a module of their own, so this also shows that the client builds from one.
func GoExamples(t *testing.T) {
	bin, err := os.MkdirTemp("/tmp", "sallyport-examples-") // the lab's user may not see $TMPDIR
	lab.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(bin) })
	build := exec.CommandContext(t.Context(), "go", "build", "-C", lab.SourceFile(t, "examples/go"), "-trimpath", "-buildvcs=false", "-o", bin+"/", "./...")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	lab.Give(t, bin)
	example := func(name string) string { return filepath.Join(bin, name) }
	path := lab.Env("PATH=" + filepath.Dir(lab.Program(t, "launcher")) + ":/usr/sbin:/usr/bin:/bin")

	t.Run("run", func(t *testing.T) {
		t.Parallel()
		h := lab.NewHome(t, path, lab.Env("GREETING=from the caller"), lab.Set("sandbox.environment", map[string]any{"SAID": "$GREETING"}))
		noise := make([]byte, 3<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)

		// No daemon runs yet. The one that this starts is killed, and the example starts another.
		p := h.StartProgram(t, example("run"), "sh", "-c", `echo "$SAID" >&2; cat; exit 7`)
		p.AwaitStderr("from the caller\n")
		p.Send(string(noise[:1<<20]))
		h.KillDaemon(t)
		p.Send(string(noise[1<<20:]))
		if got := p.Wait().WantCode(7).Stdout; got != string(noise) {
			t.Errorf("%d bytes came back, which differ from the %d that were sent", len(got), len(noise))
		}
		h.WantNothingLeft(t)

		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			p = h.StartProgram(t, example("run"), "sh", "-c", "echo up; sleep 600")
			p.Await("up")
			p.Signal(signal)
			p.WaitWithInputOpen().WantFailure()
			lab.Eventually(t, fmt.Sprint("the sandbox goes after ", signal), func() bool { return len(h.List(t)) == 0 })
		}
		h.WantNothingLeft(t)
	})

	t.Run("approve and terminal", func(t *testing.T) {
		t.Parallel()
		h, trusted, other := lab.NewHome(t, path), lab.NewHost(t, "trusted"), lab.NewHost(t, "other")
		h.RunProgram(t, example("approve"), trusted.Name, "https://"+trusted.Name+"/", "https://"+other.Name+"/").OK().
			WantText(`exit code 0, "hello from`, "- "+other.Name+":443: ", "connection "+trusted.Name+" allow", "connection "+other.Name+" deny")
		other.WantSilence(t)
		h.RunProgram(t, example("terminal")).OK().WantText("40 120", "exit code 3")
		h.WantNothingLeft(t)
	})

	t.Run("serve", func(t *testing.T) {
		t.Parallel()
		h := lab.NewHome(t, path)
		site, log := h.Mkdir(t, "site"), filepath.Join(h.Mkdir(t, "logs"), "access.log")
		h.WriteFile(t, "site/page.txt", "served from inside")
		p := h.StartProgram(t, example("serve"), site, log)
		p.Await("\n")
		url := strings.TrimSpace(p.Output().Stdout) + "/page.txt"
		lab.Eventually(t, "the page comes through the forward", func() bool {
			return h.RunProgram(t, lab.Need(t, "curl"), "-s", url).Stdout == "served from inside"
		})
		p.Signal(syscall.SIGINT)
		p.Wait().OK()
		if got, err := os.ReadFile(log); !strings.Contains(string(got), "GET /page.txt") {
			t.Errorf("the log has %q (%v)", got, err)
		}
		h.WantNothingLeft(t)
	})
}
