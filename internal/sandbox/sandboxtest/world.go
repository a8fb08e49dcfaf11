package sandboxtest

import (
	"net/netip"
	"slices"
	"testing"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/backend"
	"sallyport/internal/config"
	"sallyport/internal/egress/egresstest"
	"sallyport/internal/home"
	"sallyport/internal/inbox"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox"
	"sallyport/internal/server/aioproxy"
	"sallyport/internal/spec"
	"sallyport/internal/template"
)

// ReservedPort is the one port that a World's fleet takes for the launcher's own.
const ReservedPort = 7600

// World is a backend on a fake runtime, with its databases in a temporary home.
type World struct {
	*backend.Backend // nil while it is closed
	Runtime          *Runtime
	Home             home.Dir

	t       testing.TB
	options []func(*backend.Options)
}

// New opens a world until the test ends. options edit the backend's at every Open.
func New(t testing.TB, options ...func(*backend.Options)) *World {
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
	o := backend.Options{Home: w.Home, Runtimes: map[string]runtime.Runtime{catalog.Docker: w.Runtime}}
	o.Ports.Reserved, o.Ports.ServeRelay = []uint16{ReservedPort}, aioproxy.Serve
	o.Pool.ConfigPath, o.Pool.Template = w.Home.Config(), func(template.Choice) (spec.Spec, error) {
		wanted := w.Spec()
		wanted.Idle = true
		return wanted, nil
	}
	for _, option := range w.options {
		option(&o)
	}
	var err error
	w.Backend, err = backend.Open(o)
	w.must(err)
}

// Close ends the launcher, and leaves the sandboxes running.
func (w *World) Close() {
	w.t.Helper()
	if b := w.Backend; b != nil {
		w.Backend = nil
		w.must(b.Close())
	}
}

// Spec returns the default spec, with the fake resolver and these rules.
func (w *World) Spec(allow ...string) spec.Spec {
	w.t.Helper()
	wanted := spec.Spec{Config: config.Default().Sandbox, ConfigPath: w.Home.Config()}
	wanted.Config.Image = "plain:1"
	n := &wanted.Config.Network
	n.DNSServers = []netip.AddrPort{w.Runtime.DNS.Addr}
	for _, rule := range allow {
		n.Allow = append(n.Allow, w.Rule(rule))
	}
	return wanted
}

// Rule parses a rule.
func (w *World) Rule(s string) allowlist.Rule {
	w.t.Helper()
	rule, err := allowlist.ParseRule(s)
	w.must(err)
	return rule
}

// Create makes a sandbox, and returns it as the runtime has it.
func (w *World) Create(id string, wanted spec.Spec) *Instance {
	w.t.Helper()
	s, err := w.Fleet.Create(w.t.Context(), id, wanted, sandbox.NoProgress)
	w.must(err)
	return w.Runtime.Instance(s.Instance())
}

// Get returns a sandbox that must exist.
func (w *World) Get(id string) *sandbox.Sandbox {
	w.t.Helper()
	s, err := w.Fleet.Get(id, "")
	w.must(err)
	return s
}

// Remove removes a sandbox that must exist, as its user would.
func (w *World) Remove(id string) error {
	w.t.Helper()
	return w.Get(id).Remove(sandbox.Requested("a test"))
}

// AwaitState waits until a sandbox is in a state.
func (w *World) AwaitState(id string, state api.State) (info api.Sandbox) {
	w.t.Helper()
	egresstest.Eventually(w.t, id+" is "+string(state), func() bool {
		if s, err := w.Fleet.Get(id, ""); err == nil {
			info = s.Info()
		}
		return info.State == state
	})
	return info
}

// AwaitPrompt waits until a sandbox has a prompt for target that holds so many connections.
func (w *World) AwaitPrompt(id, target string, waiting int) (prompt inbox.Prompt) {
	w.t.Helper()
	egresstest.Eventually(w.t, id+" asks about "+target, func() bool {
		return slices.ContainsFunc(w.Inbox.Prompts(), func(p inbox.Prompt) bool {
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
