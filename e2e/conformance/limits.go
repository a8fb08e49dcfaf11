package conformance

import (
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/internal/runtime"
)

// Limits checks that each limit holds, or that the launcher says that it does not. A rootless engine needs systemd for them, and the lab has none.
func Limits(t *testing.T, operator Operator) {
	limits := map[string]any{"memory": "256m", "pids": 200, "cpus": 0.5}
	if !has(t, runtime.ProcessLimits) {
		lab.NewHome(t, lab.Set("sandbox.resources", limits)).Run(t, "run", "--", "echo", "ran").WantFailure().WantStdout("").WantText("resources.pids", lab.Runtime(t))
		delete(limits, "pids")
	}
	h := lab.NewHome(t, lab.Set("sandbox.resources", limits))
	r := h.Run(t, "run", "-d", "--", "sleep", "600").OK()
	if lab.On(t).Rootless {
		r.WantText("resources.memory", "resources.cpus", "resources.pids", "no effect")
		return
	}
	s := lab.Sandbox{Home: h, ID: strings.TrimSpace(r.Stdout)}
	if quota := operator.CPUs(t, s); quota != 0.5 {
		t.Errorf("the sandbox has a quota of %v cores", quota)
	}
	const take = `python3 -c 'print(len(b"x" * (%d << 20)) >> 20)'`
	s.Sh(t, take, 32).OK().WantStdout("32\n")
	s.Sh(t, take, 512).WantFailure().WantStdout("")
	if !has(t, runtime.ProcessLimits) {
		return
	}

	s = h.NewSandbox(t) // under gVisor the first has ended with its kernel
	s.Sh(t, `python3 -c 'import threading, time
for n in range(400): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
print("all started")'`).WantFailure().WantStdout("")
}
