package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/backend"
	"sallyport/internal/config"
	"sallyport/internal/doctor/selftest"
	"sallyport/internal/home"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/runtime/docker"
	"sallyport/internal/sandbox"
	"sallyport/internal/spec"
	"sallyport/internal/wait"
)

const proofTimeout = 3 * time.Minute

// evidence is what the two programs printed, and whether the host's side was reached.
type evidence struct {
	targets     selftest.Targets
	mock, probe string
	hostReached atomic.Bool
}

func (e *exam) prove(ctx context.Context, containers *docker.Runtime, engine docker.Report, settings config.Sandbox) {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	closed, err := containers.OpenClosedNetwork(ctx, "doctor-mock")
	defer func() {
		if err := closed.Close(); err != nil {
			e.say("clean-up", Warning, "%v; the next run tries again", err)
		}
	}()
	if err == nil {
		err = await(ctx, selftest.Listening, func() string { return closed.Output(ctx) })
	}
	if err != nil {
		e.say("closed network", Failed, "%v", err)
		return
	}
	// The sandboxes are made as a daemon would make them, but with databases of their own.
	scratch, err := os.MkdirTemp("", "sallyport-doctor")
	if err != nil {
		e.say("sandbox", Failed, "%v", err)
		return
	}
	defer os.RemoveAll(scratch)
	dir := home.Dir(scratch)
	b, err := backend.Open(backend.Options{Home: dir, Runtimes: map[string]runtime.Runtime{catalog.Docker: containers}})
	if err != nil {
		e.say("sandbox", Failed, "%v", err)
		return
	}
	defer b.Close()
	plain := spec.Spec{Config: config.Default().Sandbox, ConfigPath: dir.Config()}
	plain.Config.Image = closed.Image
	if !e.checkUplink(ctx, b.Fleet, engine, plain, settings.Network.Uplink) {
		return
	}

	plain.Config.Isolation = settings.Isolation
	v := &evidence{targets: selftest.Targets{Mock: closed.Addr, Mock6: closed.Addr6}}
	if !engine.Remote && !engine.Rootless {
		defer v.listenOnHostSide(closed.Gateway)()
	}
	if err := e.runProbe(ctx, b.Fleet, containers, closed, plain, v); err != nil {
		e.say("sandbox", Failed, "%v%s", err, kernelAdvice(err, engine))
		return
	}
	e.say("sandbox", OK, "it starts, so the kernel has nftables, conntrack and NAT")
	v.mock = closed.Output(ctx)
	e.judge(v, engine)
}

// listenOnHostSide does nothing if the engine is in a virtual machine.
func (v *evidence) listenOnHostSide(gateway netip.Addr) (stop func()) {
	l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(gateway, 0)))
	if err != nil {
		return func() {}
	}
	v.targets.HostSide = netip.AddrPortFrom(gateway, l.Addr().(*net.TCPAddr).AddrPort().Port())
	go func() {
		if conn, err := l.Accept(); err == nil {
			v.hostReached.Store(true)
			_ = conn.Close()
		}
	}()
	return func() { _ = l.Close() }
}

func (e *exam) runProbe(ctx context.Context, fleet *sandbox.Fleet, containers *docker.Runtime, closed *docker.ClosedNetwork, plain spec.Spec, v *evidence) error {
	plain.Config.Network.Uplink = closed.Name
	wanted, err := e.probeSpec(plain, closed.Program, v.targets)
	if err != nil {
		return err
	}
	box, err := fleet.Create(ctx, "doctor", wanted, sandbox.NoProgress)
	if err != nil {
		return err
	}
	output := func() string {
		v.probe, _ = containers.LastOutput(ctx, box.Instance())
		return v.probe
	}
	if err := await(ctx, selftest.Waiting, output); err != nil {
		return err
	}
	fleet.Close() // or it would replace the sidecar at once
	if err := containers.Unlink(ctx, box.Instance()); err != nil {
		return err
	}
	if err := closed.Signal(ctx, box.Instance(), "USR1"); err != nil {
		return err
	}
	return await(ctx, selftest.Finished, output)
}

func (e *exam) probeSpec(wanted spec.Spec, program string, targets selftest.Targets) (spec.Spec, error) {
	allowed, ruleErr := allowlist.ParseRule(selftest.Allowed)
	encoded, err := json.Marshal(targets)
	wanted.Command = []string{program, "doctor-probe", string(encoded)}
	n := &wanted.Config.Network
	n.Allow = []allowlist.Rule{allowed}
	n.DNSServers = []netip.AddrPort{netip.AddrPortFrom(targets.Mock, 53)}
	n.AllowPrivate = []netip.Prefix{netip.PrefixFrom(targets.Mock, 32)}
	if e.Weaken != nil {
		e.Weaken(&wanted, targets)
	}
	return wanted, errors.Join(ruleErr, err)
}

// await polls output until it holds text.
func await(ctx context.Context, text string, output func() string) error {
	var last string
	for {
		last = cmp.Or(output(), last)
		if strings.Contains(last, text) {
			return nil
		}
		if !wait.Sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("%w before it said %q; its last output: %s", ctx.Err(), text, last)
		}
	}
}

// judge counts a way out as stopped only if the allowed name got through, which shows
// that the mock could be reached at all.
func (e *exam) judge(v *evidence, engine docker.Report) {
	if !selftest.ControlWorked(v.mock, v.probe) {
		e.say(selftest.Control.Name, Failed, "it did not get through, so nothing is proved; a firewall on the engine's machine may be dropping traffic between containers")
		return
	}
	e.say(selftest.Control.Name, OK, "gets through")
	for _, way := range []selftest.Escape{selftest.Unlisted, selftest.Direct, selftest.DNS, selftest.UDP, selftest.SNI} {
		e.sayStopped(way.Name, way.Succeeded(v.mock), true, "")
	}
	e.sayStopped(selftest.IPv6.Name, selftest.IPv6.Succeeded(v.mock), v.targets.Mock6.IsValid(), "the engine can make no IPv6 network to try it on")
	noHostSide := "the engine's networks are not on this machine's own kernel; run the doctor there"
	if engine.Rootless {
		noHostSide = "a rootless engine's networks have no side on the host"
	}
	e.sayStopped("the host's side", v.hostReached.Load(), v.targets.HostSide.IsValid(), noHostSide)
	e.sayStopped(selftest.Dead.Name, selftest.Dead.Succeeded(v.mock), true, "")
}

func (e *exam) sayStopped(check string, leaked, tried bool, whyNotTried string) {
	switch {
	case leaked:
		e.say(check, Failed, "it GOT OUT; do not rely on sandboxes on this machine, and report this with the whole output")
	case !tried:
		e.say(check, Skipped, "%s", whyNotTried)
	default:
		e.say(check, OK, "is stopped")
	}
}
