package process

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

// hog needs 256 MiB, and no more, so it does no harm where a limit fails.
const hog = "head -c 256M /dev/zero | tail >/dev/null"

func limitedHome(t *testing.T, options ...lab.Option) (*lab.Home, lab.Delegation) {
	t.Helper()
	h := lab.NewHome(t, options...)
	d := h.Delegate(t)
	d.Run(t, "ls").OK()
	return h, d
}

func TestLimitsHoldForAllInTheSandboxAndNothingElse(t *testing.T) {
	t.Parallel()
	h, d := limitedHome(t, lab.Set("sandbox.resources.memory", "64m"), lab.Set("sandbox.resources.cpus", 0.5))
	s := h.NewSandbox(t)
	s.Sh(t, "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes cpu.max cpu/cpu.cfs_quota_us").WantText("67108864\n50000")
	for _, group := range d.Cgroups() {
		text, err := os.ReadFile(filepath.Join(group, "cgroup.procs"))
		lab.Check(t, err)
		var names []string
		for pid := range strings.FieldsSeq(string(text)) {
			name, _ := os.ReadFile(filepath.Join("/proc", pid, "comm"))
			names = append(names, strings.TrimSpace(string(name)))
		}
		if !slices.Contains(names, "bwrap") || !slices.Contains(names, "sandbox-agent") || slices.Contains(names, "egress-proxy") {
			t.Errorf("%s holds %q", group, names)
		}
	}
	s.Sh(t, `find /sys/fs/cgroup -writable; mkdir /sys/fs/cgroup/memory/x /sys/fs/cgroup/x; ulimit -Hr`).WantStdout("0\n").WantText("Read-only")

	// The next daemon has no delegation, and needs none for a sandbox that runs.
	h.Run(t, "stop").OK()
	s.Sh(t, hog).WantCode(137).WantText("ran out of memory", "resources.memory")
	if r := s.Sh(t, "kill -KILL $$").WantCode(137); strings.Contains(r.Stderr, "memory") {
		t.Errorf("another kill is put down to memory: %s", r)
	}
	h.Run(t, "rm", s.ID).OK()
	wantNoCgroups(t, d)
}

func wantNoCgroups(t *testing.T, d lab.Delegation) {
	t.Helper()
	lab.Eventually(t, "the cgroups to go", func() bool { return len(d.Cgroups()) == 0 })
}

func TestSandboxThatRanOutOfMemorySaysSoAndStartsOnlyWithItsLimit(t *testing.T) {
	t.Parallel()
	h, d := limitedHome(t, lab.Set("sandbox.resources.memory", "64m"))
	h.Run(t, "run", "-d", "--name", "box", "--", "bash", "-c", "until rm go; do sleep 0.05; done; "+hog).OK()
	s := lab.Sandbox{Home: h, ID: "box"}
	s.Sh(t, "touch go; sleep 600").WantFailure()
	lab.Eventually(t, "it to stop", func() bool { return strings.Contains(h.Run(t, "ls").Stdout, "stopped (137), out of memory") })

	first := d.Cgroups()
	h.Run(t, "start", s.ID).OK()
	s.Sh(t, hog).WantCode(137)
	if now := d.Cgroups(); len(now) == 0 || len(now) != len(first) {
		t.Errorf("the cgroups were %q, and are %q", first, now)
	}

	h.Run(t, "stop").OK()
	kill(t, helper(h, "keeper"))
	lab.Eventually(t, "it to stop", func() bool { return h.Run(t, "ls", "-q", "--state", "stopped").Stdout != "" })
	h.Run(t, "start", s.ID).WantFailure().WantText("cannot limit memory here")
	wantNoCgroups(t, d)
}

func TestDefaultLimitsHoldWithADelegation(t *testing.T) {
	t.Parallel()
	h, d := limitedHome(t)
	r := h.Run(t, "run", "--", "bash", "-c", "cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes cpu.max cpu/cpu.cfs_quota_us 2>&-")
	if r.WantText(strconv.Itoa(4<<30) + "\n200000"); strings.Contains(r.Stderr, "limit") {
		t.Errorf("it disowns a limit: %s", r)
	}
	d.Run(t, "doctor").OK().WantText("ok       process limits")
	wantNoCgroups(t, d)
}

func TestLimitIsRefusedWithoutADelegation(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	for key, value := range map[string]any{"memory": "64m", "cpus": 1} {
		h.Run(t, "run", "-c", h.WriteFile(t, key+".yaml", fmt.Sprintf("sandbox: {runtime: process, resources: {%s: %v}}", key, value)), "--", "echo", "ran").
			WantCode(ownFailure).WantStdout("").WantText("sandbox.resources."+key, "cannot limit", "remove this setting")
	}
	h.WantNothingLeft(t)
	h.Run(t, "doctor").OK().WantText("warning  process limits")
}
