package conformance

import (
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

// Each limit holds, or the launcher says that it does not. A rootless engine needs systemd for them, and the lab has none.
func TestLimits(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t, lab.Set("sandbox.resources", map[string]any{"memory": "256m", "pids": 200, "cpus": 0.5}))
	r := h.Run(t, "run", "-d", "--", "sleep", "600").OK()
	if lab.On(t).Rootless {
		r.WantText("resources.memory", "resources.cpus", "resources.pids", "no effect")
		return
	}
	s := lab.Sandbox{Home: h, ID: strings.TrimSpace(r.Stdout)}
	if quota := s.Container(t, "sandbox").Inspect(t, "{{json .HostConfig.NanoCpus}}"); quota != "500000000" {
		t.Errorf("the engine has a quota of %s billionths of a core", quota)
	}
	const take = `python3 -c 'print(len(b"x" * (%d << 20)) >> 20)'`
	s.Sh(t, take, 32).OK().WantStdout("32\n")
	s.Sh(t, take, 512).WantFailure().WantStdout("")

	s = h.NewSandbox(t) // under gVisor the first has ended with its kernel
	s.Sh(t, `python3 -c 'import threading, time
for n in range(400): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
print("all started")'`).WantFailure().WantStdout("")
}
