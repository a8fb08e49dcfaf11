package sandboxtest

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/egress/egresstest"
	"sallyport/internal/home"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

// ReservedPort is the one port that a World's fleet takes for the launcher's own.
const ReservedPort = 7600

// World is a fleet on a fake runtime, with its databases in a temporary home.
type World struct {
	Fleet   *sandbox.Fleet // nil while it is closed
	Runtime *Runtime
	Home    home.Dir

	t       testing.TB
	options []func(*sandbox.Options)
}

// New opens a world until the test ends. options edit the fleet's at every Open.
func New(t testing.TB, options ...func(*sandbox.Options)) *World {
	t.Helper()
	w := &World{Home: home.Dir(t.TempDir()), Runtime: NewRuntime(t), t: t, options: options}
	t.Cleanup(w.Close)
	w.Open()
	return w
}

// Open starts the launcher, after ending the one that runs.
func (w *World) Open() {
	w.t.Helper()
	w.Close()
	o := sandbox.Options{Runtimes: map[string]runtime.Runtime{config.RuntimeDocker: w.Runtime}, Reserved: func(port uint16) bool { return port == ReservedPort }}
	o.ConfigPath, o.Template = w.Home.Config(), func() (sandbox.Spec, error) {
		spec := w.Spec()
		spec.Idle = true
		return spec, nil
	}
	var err error
	o.State, err = store.OpenState(w.Home.State())
	w.must(err)
	o.Log, err = store.OpenLog(w.Home.Log())
	w.must(err)
	for _, option := range w.options {
		option(&o)
	}
	w.Fleet, err = sandbox.Open(o)
	w.must(err)
}

// Close ends the launcher, and leaves the sandboxes running.
func (w *World) Close() {
	w.t.Helper()
	if f := w.Fleet; f != nil {
		w.Fleet = nil
		f.Close()
		w.must(errors.Join(f.Log.Close(), f.State.Close()))
	}
}

// Spec returns the default spec, with the fake resolver and these rules.
func (w *World) Spec(allow ...string) sandbox.Spec {
	w.t.Helper()
	spec := sandbox.Spec{Config: config.Default().Sandbox, ConfigPath: w.Home.Config()}
	spec.Config.Image = "plain:1"
	n := &spec.Config.Network
	n.DNSServers = []netip.AddrPort{w.Runtime.DNS.Addr}
	for _, rule := range allow {
		n.Allow = append(n.Allow, w.Rule(rule))
	}
	return spec
}

// Rule parses a rule.
func (w *World) Rule(s string) allowlist.Rule {
	w.t.Helper()
	rule, err := allowlist.ParseRule(s)
	w.must(err)
	return rule
}

// Create makes a sandbox, and returns it as the runtime has it.
func (w *World) Create(id string, spec sandbox.Spec) *Instance {
	w.t.Helper()
	info, err := w.Fleet.Create(w.t.Context(), id, spec, func(runtime.Progress) {})
	w.must(err)
	return w.Runtime.Instance(info.Instance)
}

// AwaitState waits until a sandbox is in a state.
func (w *World) AwaitState(id string, state sandbox.State) (info sandbox.Info) {
	w.t.Helper()
	egresstest.Eventually(w.t, id+" is "+string(state), func() bool {
		info, _ = w.Fleet.Get(id)
		return info.State == state
	})
	return info
}

// AwaitPrompt waits until a sandbox has a prompt for target that holds so many connections.
func (w *World) AwaitPrompt(id, target string, waiting int) (prompt sandbox.Prompt) {
	w.t.Helper()
	egresstest.Eventually(w.t, id+" asks about "+target, func() bool {
		return slices.ContainsFunc(w.Fleet.Prompts(), func(p sandbox.Prompt) bool {
			prompt = p
			return p.SandboxID == id && p.Target().String() == target && p.Waiting == waiting
		})
	})
	return prompt
}

func (w *World) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}
