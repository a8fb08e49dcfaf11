// Package sandboxtest runs a fleet without an engine. Its sidecars are the real
// ones, in this process, and whatever they dial leads to a server on the loopback.
package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"sallyport/internal/egress/dial"
	"sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/wait"
)

// public is what every name resolves to. It is never dialled.
const public = "11.0.0.1"

// Step is a call that a test can count, delay or fail.
type Step string

// The Runtime's methods, and then the agent's routes.
const (
	Create   Step = "Create" // its hook runs once the instance exists, so a failure leaves something
	Start    Step = "Start"
	Stop     Step = "Stop"
	Relink   Step = "Relink"
	Control  Step = "Control"
	Unlink   Step = "Unlink"
	Wait     Step = "Wait"
	Remove   Step = "Remove"
	List     Step = "List"
	Paused   Step = "Paused"
	MarkUsed Step = "MarkUsed"
	CopyOut  Step = "CopyOut"
	Confirm  Step = "ConfirmEnd"

	AgentConfigure Step = "AgentConfigure"
	AgentStart     Step = "AgentStart"
	AgentCheck     Step = "AgentCheck"
)

// ErrUnreachable is what every call returns while the engine is away.
var ErrUnreachable = errors.New("cannot reach the engine")

// Hook runs before a step, which fails with its error. It may block.
type Hook func(ctx context.Context, instance string) error

// Runtime is a runtime.Runtime. Like an engine, it outlives the fleets that use it.
type Runtime struct {
	// DNS is the upstream resolver, and Origin what every address leads to. The
	// origin echoes, so it serves any port but 80 and 443.
	DNS    *egresstest.DNS
	Origin *egresstest.Origin

	t testing.TB

	mu        sync.Mutex
	instances map[string]*Instance
	hooks     map[Step]Hook
	calls     map[Step]int
	handler   func(*Instance, uint16) http.Handler
	dialled   []netip.AddrPort
	away      chan struct{} // closed while the engine is
}

var _ runtime.Runtime = (*Runtime)(nil)

// NewRuntime returns an empty runtime, which ends with the test.
func NewRuntime(t testing.TB) *Runtime {
	r := &Runtime{
		DNS: egresstest.NewDNS(t, public), Origin: egresstest.NewOrigin(t, egresstest.Echo), t: t,
		instances: map[string]*Instance{}, hooks: map[Step]Hook{}, calls: map[Step]int{}, away: make(chan struct{}),
	}
	t.Cleanup(func() {
		for _, i := range r.Instances() {
			i.Delete()
		}
	})
	return r
}

// Before sets the hook of a step; nil removes it.
func (r *Runtime) Before(step Step, h Hook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hooks[step] = h
}

// Fail makes a step return err from now on; nil mends it.
func (r *Runtime) Fail(step Step, err error) {
	r.Before(step, func(context.Context, string) error { return err })
}

// Calls returns how often a step has been tried.
func (r *Runtime) Calls(step Step) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[step]
}

// Serve sets what answers inside sandboxes: on link.AgentPort the routes that the
// fake agent lacks, and on other ports everything. A nil handler refuses.
func (r *Runtime) Serve(handler func(i *Instance, port uint16) http.Handler) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handler = handler
}

// SetReachable takes the engine away or brings it back. Control streams end with
// it, while sandboxes and sidecars run on.
func (r *Runtime) SetReachable(reachable bool) {
	r.mu.Lock()
	if away := wait.IsClosed(r.away); away && reachable {
		r.away = make(chan struct{})
	} else if !away && !reachable {
		close(r.away)
	}
	r.mu.Unlock()
	for _, i := range r.Instances() {
		if s := i.Sidecar(); s != nil && !reachable {
			s.CutControl()
		}
	}
}

// Instances returns everything that the runtime has.
func (r *Runtime) Instances() (all []*Instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range r.instances {
		all = append(all, i)
	}
	return all
}

// Instance returns the instance of that name, or nil.
func (r *Runtime) Instance(instance string) *Instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.instances[instance]
}

// Dialled returns every address that a sidecar has asked for.
func (r *Runtime) Dialled() []netip.AddrPort {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.dialled)
}

func (r *Runtime) dial(ctx context.Context, dst netip.AddrPort) (dial.Conn, error) {
	r.mu.Lock()
	r.dialled = append(r.dialled, dst)
	r.mu.Unlock()
	return dial.TCP(ctx, egresstest.AddrOf(r.Origin))
}

func (r *Runtime) gone() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.away
}

// begin opens every method of the runtime.
func (r *Runtime) begin(ctx context.Context, step Step, instance string) error {
	if wait.IsClosed(r.gone()) {
		return ErrUnreachable
	}
	return r.hook(ctx, step, instance)
}

func (r *Runtime) hook(ctx context.Context, step Step, instance string) error {
	r.mu.Lock()
	r.calls[step]++
	hook := r.hooks[step]
	r.mu.Unlock()
	if hook != nil {
		if err := hook(ctx, instance); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// find is begin for the methods that need the instance to exist.
func (r *Runtime) find(ctx context.Context, step Step, instance string) (*Instance, error) {
	if err := r.begin(ctx, step, instance); err != nil {
		return nil, err
	}
	if i := r.Instance(instance); i != nil {
		return i, nil
	}
	return nil, fmt.Errorf("instance %s: %w", instance, errkind.Gone)
}

// Create implements runtime.Runtime. The image's command is "sleep".
func (r *Runtime) Create(ctx context.Context, p runtime.Plan, _ func(runtime.Progress)) (runtime.Image, error) {
	if wait.IsClosed(r.gone()) {
		return runtime.Image{}, ErrUnreachable
	}
	i := &Instance{Name: p.Instance, runtime: r, plan: p, listed: runtime.Instance{ID: p.ID, Created: time.Now(), Unused: p.Unused}}
	i.Restart()
	r.mu.Lock()
	r.instances[p.Instance] = i
	r.mu.Unlock()
	if err := r.hook(ctx, Create, p.Instance); err != nil {
		return runtime.Image{}, err
	}
	return runtime.Image{Cmd: []string{"sleep"}}, i.link(p)
}

// Start implements runtime.Runtime.
func (r *Runtime) Start(ctx context.Context, p runtime.Plan, _ func(runtime.Progress)) error {
	i, err := r.find(ctx, Start, p.Instance)
	if err != nil {
		return err
	}
	i.Restart()
	return i.link(p)
}

// Stop implements runtime.Runtime.
func (r *Runtime) Stop(ctx context.Context, instance string) error {
	err := r.begin(ctx, Stop, instance)
	if i := r.Instance(instance); i != nil && err == nil && i.Running() {
		i.Stop(runtime.Exit{Code: 137}, "")
	}
	return err
}

// ConfirmEnd implements runtime.EndConfirmer.
func (r *Runtime) ConfirmEnd(ctx context.Context, instance string) error {
	return r.hook(context.WithoutCancel(ctx), Confirm, instance)
}

// Relink implements runtime.Runtime.
func (r *Runtime) Relink(ctx context.Context, p runtime.Plan) error {
	i, err := r.find(ctx, Relink, p.Instance)
	if err != nil {
		return err
	}
	return i.link(p)
}

// Control implements runtime.Runtime.
func (r *Runtime) Control(ctx context.Context, instance string) (io.ReadWriteCloser, error) {
	i, err := r.find(ctx, Control, instance)
	if err != nil {
		return nil, err
	}
	if s := i.Sidecar(); s != nil {
		return s.control()
	}
	return nil, errNoSidecar
}

// Unlink implements runtime.Runtime.
func (r *Runtime) Unlink(ctx context.Context, instance string) error {
	err := r.begin(ctx, Unlink, instance)
	if i := r.Instance(instance); i != nil && err == nil {
		i.KillSidecar()
	}
	return err
}

// Wait implements runtime.Runtime.
func (r *Runtime) Wait(ctx context.Context, instance string) (runtime.Exit, error) {
	i, err := r.find(ctx, Wait, instance)
	if err != nil {
		return runtime.Exit{}, err
	}
	run := i.current()
	select {
	case <-run.ended:
		return run.exit, nil
	case <-r.gone():
		return runtime.Exit{}, ErrUnreachable
	case <-ctx.Done():
		return runtime.Exit{}, ctx.Err()
	}
}

// LastOutput implements runtime.Runtime.
func (r *Runtime) LastOutput(_ context.Context, instance string) (sandbox, sidecar string) {
	if i := r.Instance(instance); i != nil {
		i.mu.Lock()
		defer i.mu.Unlock()
		sandbox = i.output
	}
	return sandbox, ""
}

// Remove implements runtime.Runtime.
func (r *Runtime) Remove(ctx context.Context, instance string) error {
	err := r.begin(ctx, Remove, instance)
	if i := r.Instance(instance); i != nil && err == nil {
		i.Delete()
	}
	return err
}

// List implements runtime.Runtime.
func (r *Runtime) List(ctx context.Context) (map[string]runtime.Instance, error) {
	instances := map[string]runtime.Instance{}
	for _, i := range r.Instances() {
		instances[i.Name] = i.describe()
	}
	if err := r.begin(ctx, List, ""); err != nil { // last, so that a hook can let the answer go out of date
		return nil, err
	}
	return instances, nil
}

// Paused implements runtime.Runtime.
func (r *Runtime) Paused(ctx context.Context, instance string) (bool, error) {
	i, err := r.find(ctx, Paused, instance)
	return err == nil && i.describe().Paused, err
}

// MarkUsed implements runtime.Runtime.
func (r *Runtime) MarkUsed(ctx context.Context, instance string) error {
	i, err := r.find(ctx, MarkUsed, instance)
	if err == nil {
		i.Edit(func(listed *runtime.Instance) { listed.Unused = false })
	}
	return err
}

// CopyOut implements runtime.Runtime. What it writes is only the path.
func (r *Runtime) CopyOut(ctx context.Context, instance, path string, w io.Writer) error {
	_, err := r.find(ctx, CopyOut, instance)
	if err == nil {
		_, err = io.WriteString(w, path)
	}
	return err
}

// Capabilities implements runtime.Runtime.
func (r *Runtime) Capabilities() runtime.Capabilities {
	return runtime.Capabilities{Images: true, Users: true}
}

// Endpoint implements runtime.Runtime.
func (r *Runtime) Endpoint() string { return "fake" }

// Outdated implements runtime.Runtime.
func (r *Runtime) Outdated(context.Context, runtime.Plan) (bool, error) { return false, nil }

// ImageID implements runtime.Runtime. The image is unknown, so nothing about it is cached.
func (r *Runtime) ImageID(context.Context, string) (string, error) { return "", nil }
