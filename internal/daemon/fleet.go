package daemon

import (
	"os"
	"slices"

	"sallyport/internal/config"
	"sallyport/internal/sandbox"
	"sallyport/internal/server/aioproxy"
	"sallyport/internal/spec"
	"sallyport/internal/store"
)

// closers are run last to first.
type closers []func() error

func (c *closers) add(f func() error) { *c = append(*c, f) }

func (c *closers) close() {
	for _, f := range slices.Backward(*c) {
		_ = f()
	}
}

// openFleet opens the databases and the runtime. It needs no engine to be up.
func openFleet(o Options, ports []uint16, open *closers) (fleet *sandbox.Fleet, err error) {
	f := sandbox.Options{
		Reserved:   func(port uint16) bool { return slices.Contains(ports, port) },
		ServeRelay: aioproxy.Serve, Capacity: o.Config.Capacity, ConfigPath: o.ConfigPath, Template: o.template,
		Leased: peersOf(o.Config.Ownership) != "",
	}
	if f.State, err = store.OpenState(o.Home.State()); err != nil {
		return nil, err
	}
	open.add(f.State.Close)
	if f.Log, err = store.OpenLog(o.Home.Log()); err != nil {
		return nil, err
	}
	open.add(f.Log.Close)
	if f.Runtimes, err = openRuntimes(o, ports, open); err != nil {
		return nil, err
	}
	if fleet, err = sandbox.Open(f); err == nil {
		open.add(func() error { fleet.Close(); return nil })
	}
	return fleet, err
}

// template reads the file each time, so that a client's new sandbox has today's policy.
func (o Options) template() (spec.Spec, error) {
	load := config.Load
	if o.ConfigPath == o.Home.Config() {
		load = config.LoadDefault
	}
	digest := config.Digest(o.ConfigPath)
	c, err := load(o.ConfigPath, os.LookupEnv)
	if err != nil {
		return spec.Spec{}, err
	}
	return spec.Spec{Config: c.Sandbox, ConfigPath: c.Path, ConfigDigest: digest, Idle: true, Caller: spec.Self()}, nil
}
