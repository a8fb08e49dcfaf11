package daemon

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/netip"

	"sallyport/internal/api"
	"sallyport/internal/config"
	"sallyport/internal/home"
	"sallyport/internal/runtime/docker"
	"sallyport/internal/runtime/process"
	"sallyport/internal/sandbox"
)

// EnsureRuntime is Ensure for a caller that is about to make a sandbox from s.
func (c *Client) EnsureRuntime(ctx context.Context, s config.Sandbox) (api.Daemon, error) {
	if s.Runtime == config.RuntimeProcess {
		return c.Ensure(ctx)
	}
	return c.EnsureEngine(ctx)
}

// ProcessOptions returns the surroundings of a home's process runtime.
func ProcessOptions(dir home.Dir, binDir string) process.Options {
	o := process.Options{Home: string(dir), BinDir: binDir}
	if endpoint, err := docker.ResolveEndpoint(); err == nil {
		o.Hidden = endpoint.Protected()
	}
	return o
}

// withProcess returns a runtime that serves the process runtime's sandboxes too.
func withProcess(containers sandbox.Runtime, o Options, ports []uint16) (sandbox.Runtime, error) {
	binDir, err := BinDir()
	if err != nil {
		return nil, err
	}
	options := ProcessOptions(o.Home, binDir)
	// The loopback is closed anyway, and a change of these replaces every sidecar.
	if beyondLoopback(o.Config.Listen) || beyondLoopback(o.Config.ClientsListen) {
		options.Ports = ports
	}
	r := &runtimes{docker: containers}
	r.process, r.noProcess = process.New(options)
	return r, nil
}

func beyondLoopback(listen string) bool {
	addr, err := netip.ParseAddrPort(listen)
	return listen != "" && (err != nil || !addr.Addr().IsLoopback())
}

// runtimes gives each call to the runtime that its instance belongs to, so that
// neither depends on the other's being there.
type runtimes struct {
	docker, process sandbox.Runtime
	noProcess       error // why process is nil
}

// It must pass on whatever the fleet may ask of a runtime besides.
var (
	_ sandbox.Upgrader        = (*runtimes)(nil)
	_ sandbox.ImageIdentifier = (*runtimes)(nil)
)

// of falls back on Docker where there is no process runtime. Create has refused such
// an instance, and Docker finds nothing of it.
func (r *runtimes) of(instance string) sandbox.Runtime {
	if sandbox.RuntimeOf(instance) == config.RuntimeProcess && r.process != nil {
		return r.process
	}
	return r.docker
}

func (r *runtimes) Create(ctx context.Context, p sandbox.Plan, progress func(sandbox.Progress)) (sandbox.Image, error) {
	if p.Config.Runtime == config.RuntimeProcess && r.process == nil {
		return sandbox.Image{}, r.noProcess
	}
	return r.of(p.Instance).Create(ctx, p, progress)
}

func (r *runtimes) Start(ctx context.Context, p sandbox.Plan, progress func(sandbox.Progress)) error {
	return r.of(p.Instance).Start(ctx, p, progress)
}

func (r *runtimes) Stop(ctx context.Context, instance string) error {
	return r.of(instance).Stop(ctx, instance)
}

func (r *runtimes) Relink(ctx context.Context, p sandbox.Plan) error {
	return r.of(p.Instance).Relink(ctx, p)
}

func (r *runtimes) Control(ctx context.Context, instance string) (io.ReadWriteCloser, error) {
	return r.of(instance).Control(ctx, instance)
}

func (r *runtimes) Unlink(ctx context.Context, instance string) error {
	return r.of(instance).Unlink(ctx, instance)
}

func (r *runtimes) Wait(ctx context.Context, instance string) (sandbox.Exit, error) {
	return r.of(instance).Wait(ctx, instance)
}

func (r *runtimes) LastOutput(ctx context.Context, instance string) (ofSandbox, ofSidecar string) {
	return r.of(instance).LastOutput(ctx, instance)
}

func (r *runtimes) Remove(ctx context.Context, instance string) error {
	return r.of(instance).Remove(ctx, instance)
}

func (r *runtimes) Outdated(ctx context.Context, p sandbox.Plan) (bool, error) {
	if upgrader, ok := r.of(p.Instance).(sandbox.Upgrader); ok {
		return upgrader.Outdated(ctx, p)
	}
	return false, nil
}

// ImageID is empty for the host's own programs, which can change at any time.
func (r *runtimes) ImageID(ctx context.Context, instance string) (string, error) {
	if images, ok := r.of(instance).(sandbox.ImageIdentifier); ok {
		return images.ImageID(ctx, instance)
	}
	return "", nil
}

// List returns what either runtime has, with the error of one that cannot say.
func (r *runtimes) List(ctx context.Context) (all map[string]bool, err error) {
	all = map[string]bool{}
	for _, runtime := range []sandbox.Runtime{r.docker, r.process} {
		if runtime != nil {
			instances, listErr := runtime.List(ctx)
			maps.Copy(all, instances)
			err = errors.Join(err, listErr)
		}
	}
	return all, err
}
