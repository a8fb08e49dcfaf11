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

const (
	proofTimeout = 3 * time.Minute
	kernelAdvice = "if the sidecar or the link failed, the engine's kernel needs veth, nftables, conntrack and NAT: " +
		"try 'modprobe -a veth nf_tables nft_ct nft_chain_nat nft_redir nft_masq nft_limit nft_reject_inet' there"
)

// evidence is what the two programs printed, and whether the host's side was reached.
type evidence struct {
	targets     selftest.Targets
	mock, probe string
	hostReached atomic.Bool
}

func (e *exam) prove(ctx context.Context, runtime *docker.Runtime, engine docker.Report) {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	closed, err := runtime.OpenClosedNetwork(ctx, "doctor-mock")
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
	v := &evidence{targets: selftest.Targets{Mock: closed.Addr, Mock6: closed.Addr6}}
	if !engine.Remote && !engine.Rootless {
		defer v.listenOnHostSide(closed.Gateway)()
	}
	if err := e.runProbe(ctx, runtime, closed, v); err != nil {
		e.say("sandbox", Failed, "%v\n%s", err, kernelAdvice)
		return
	}
	e.say("sandbox", OK, "it starts, so the kernel has veth, nftables, conntrack and NAT")
	v.mock = closed.Output(ctx)
	e.judge(v)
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

// runProbe makes the sandbox as a daemon would, but with databases of its own.
func (e *exam) runProbe(ctx context.Context, containers *docker.Runtime, closed *docker.ClosedNetwork, v *evidence) error {
	scratch, err := os.MkdirTemp("", "sallyport-doctor")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	dir := home.Dir(scratch)
	b, err := backend.Open(backend.Options{Home: dir, Runtimes: map[string]runtime.Runtime{catalog.Docker: containers}})
	if err != nil {
		return err
	}
	defer b.Close()

	wanted, err := e.probeSpec(closed, v.targets, dir)
	if err != nil {
		return err
	}
	box, err := b.Fleet.Create(ctx, "doctor", wanted, sandbox.NoProgress)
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
	b.Fleet.Close() // or it would replace the sidecar at once
	if err := containers.Unlink(ctx, box.Instance()); err != nil {
		return err
	}
	if err := closed.Signal(ctx, box.Instance(), "USR1"); err != nil {
		return err
	}
	return await(ctx, selftest.Finished, output)
}

func (e *exam) probeSpec(closed *docker.ClosedNetwork, targets selftest.Targets, dir home.Dir) (spec.Spec, error) {
	allowed, ruleErr := allowlist.ParseRule(selftest.Allowed)
	encoded, err := json.Marshal(targets)
	wanted := spec.Spec{Config: config.Default().Sandbox, ConfigPath: dir.Config(), Command: []string{closed.Program, "doctor-probe", string(encoded)}}
	wanted.Config.Image = closed.Image
	n := &wanted.Config.Network
	n.Uplink, n.Allow = closed.Name, []allowlist.Rule{allowed}
	n.DNSServers = []netip.AddrPort{netip.AddrPortFrom(closed.Addr, 53)}
	n.AllowPrivate = []netip.Prefix{netip.PrefixFrom(closed.Addr, 32)}
	if e.Weaken != nil {
		e.Weaken(&wanted)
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
func (e *exam) judge(v *evidence) {
	if !selftest.ControlWorked(v.mock, v.probe) {
		e.say(selftest.Control.Name, Failed, "it did not get through, so nothing is proved; a firewall on the engine's machine may be dropping traffic between containers")
		return
	}
	e.say(selftest.Control.Name, OK, "gets through")
	for _, way := range []selftest.Escape{selftest.Unlisted, selftest.Direct, selftest.DNS, selftest.UDP, selftest.SNI} {
		e.sayStopped(way.Name, way.Succeeded(v.mock), true, "")
	}
	e.sayStopped(selftest.IPv6.Name, selftest.IPv6.Succeeded(v.mock), v.targets.Mock6.IsValid(), "the engine can make no IPv6 network to try it on")
	e.sayStopped("the host's side", v.hostReached.Load(), v.targets.HostSide.IsValid(), "the engine's networks are not on this machine's own kernel; run the doctor there")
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
