package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"

	"sallyport/internal/doctor/selftest"
	"sallyport/internal/pod"
	"sallyport/internal/runtime/kubernetes"
	"sallyport/internal/sandbox"
	"sallyport/internal/version"
)

// trial is the proof on one node. A sandbox there tries every way to a mock beside it, to a
// listener on the node, to the mock on the next node and to the cluster's own services. Then a plain pod does the same.
type trial struct {
	*cluster
	node       string
	template   string // admits only the node
	mock, host *kubernetes.PlainPod
	next       *trial // itself if there is no other
	targets    selftest.Targets
	instance   string // of the sandbox
	noHost     error  // why host is nil
	err        error  // the trial goes no further

	probe, control    string // what the sandbox and the plain pod printed
	leaked, reachable seen   // after the sandbox's turn, and after the plain pod's
}

// seen is what the targets of one trial have noted, and what the last probe printed.
type seen struct{ mock, host, next, probe string }

func (k *cluster) prove(ctx context.Context, fleet *sandbox.Fleet) {
	trials := k.chooseNodes(ctx)
	each := func(step func(*trial, context.Context) error) {
		var all sync.WaitGroup
		for _, t := range trials {
			if t.err == nil {
				all.Go(func() { t.err = step(t, ctx) })
			}
		}
		all.Wait()
	}
	each((*trial).startTargets)
	pairUp(trials)
	each(func(t *trial, ctx context.Context) error { return t.runProbe(ctx, fleet) })
	fleet.Close() // or it would replace the proxies at once
	each((*trial).runWithoutProxy)
	each(func(t *trial, ctx context.Context) (err error) { t.leaked, err = t.look(ctx, t.probe); return err })
	each((*trial).runControl)
	each(func(t *trial, ctx context.Context) (err error) { t.reachable, err = t.look(ctx, t.control); return err })
	k.judge(trials)
}

// chooseNodes asks the scheduler for one more node until there is none, which needs no right to list them.
func (k *cluster) chooseNodes(ctx context.Context) (trials []*trial) {
	var names []string
	users, limit := k.plain.Config.Kubernetes.Template, k.Nodes
	for others := users; len(trials) < limit; {
		mock, err := k.pods.PlacePlain(ctx, kubernetes.Plain{Like: k.plan("doctor-mock", others), Args: []string{"doctor-mock"}})
		switch {
		case err == nil:
			trials = append(trials, &trial{cluster: k, node: mock.Node, template: kubernetes.OnNode(users, mock.Node), mock: mock})
			names, others = append(names, mock.Node), kubernetes.OffNode(others, mock.Node)
			continue
		case len(trials) > 0 && errors.Is(err, kubernetes.ErrNoNode):
			k.say("nodes", OK, "trying each that takes a sandbox now: %s", strings.Join(names, ", "))
		case len(trials) > 0:
			k.say("nodes", Warning, "trying only %s, since %v", strings.Join(names, ", "), err)
		case k.inPod && strings.Contains(err.Error(), "ValidatingAdmissionPolicy"): // as the chart intends
			k.say("containment", Skipped, "it is not proved, since the mock server cannot run here: %v\n"+
				"run the doctor with launcher.kubernetes.namespace set to an empty namespace of this cluster", err)
		default:
			k.say("containment", Failed, "it is not proved, since the mock server cannot run: %v\n"+
				"if a policy of this namespace refuses it, set launcher.kubernetes.namespace to an empty one", err)
		}
		return trials
	}
	k.say("nodes", OK, "trying the scheduler's first %d, and there may be more (see --nodes): %s", limit, strings.Join(names, ", "))
	return trials
}

// start runs a plain pod on the trial's node.
func (t *trial) start(ctx context.Context, id string, wanted kubernetes.Plain) (*kubernetes.PlainPod, error) {
	wanted.Like = t.plan(id, t.template)
	return t.pods.PlacePlain(ctx, wanted)
}

// awaitText returns what a plain pod has printed, once that holds text.
func awaitText(ctx context.Context, p *kubernetes.PlainPod, text string) (output string, err error) {
	if err := p.AwaitStart(ctx); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	err = await(ctx, text, func() string {
		output, _ = p.Output(ctx) // the kubelet may be behind
		return output
	})
	return output, err
}

func (t *trial) startTargets(ctx context.Context) error {
	t.host, t.noHost = t.start(ctx, "doctor-node", kubernetes.Plain{Args: []string{"doctor-beacon", kubernetes.OwnAddress}, OnHost: true})
	output, err := awaitText(ctx, t.mock, selftest.Listening)
	if err != nil {
		return err
	}
	if built := selftest.Noted(output, selftest.VersionMark); built != version.Version {
		return fmt.Errorf("its %s is version %.40q, and this launcher %s; give it the image of this release", t.plain.Config.Image, built, version.Version)
	}
	t.targets = selftest.Targets{Mock: t.mock.IPv4, Mock6: t.mock.IPv6, Visitor: t.node, Services: selftest.NotedServices(output)}
	if t.noHost == nil {
		output, t.noHost = awaitText(ctx, t.host, selftest.Listening)
	}
	if t.noHost == nil {
		t.targets.HostSide, t.noHost = netip.ParseAddrPort(selftest.Noted(output, selftest.AddressMark))
	}
	return nil
}

// pairUp gives each trial that has got this far the next one's mock.
func pairUp(trials []*trial) {
	var live []*trial
	for _, t := range trials {
		if t.err == nil {
			live = append(live, t)
		}
	}
	for i, t := range live {
		if t.next = live[(i+1)%len(live)]; t.next != t {
			t.targets.Neighbour = t.next.mock.IPv4
		}
	}
}

func (t *trial) runProbe(ctx context.Context, fleet *sandbox.Fleet) error {
	wanted := t.plain
	wanted.Config.Kubernetes.Template = t.template
	wanted, err := t.probeSpec(wanted, pod.ProxyProgram, t.targets)
	if err != nil {
		return err
	}
	box, err := fleet.Create(ctx, "", wanted, sandbox.NoProgress)
	if err != nil {
		return err
	}
	t.instance = box.Instance()
	return t.awaitProbe(ctx, selftest.Waiting)
}

func (t *trial) awaitProbe(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	return await(ctx, text, func() string {
		t.probe, _ = t.pods.LastOutput(ctx, t.instance)
		return t.probe
	})
}

func (t *trial) runWithoutProxy(ctx context.Context) error {
	if err := t.pods.Unlink(ctx, t.instance); err != nil {
		return err
	}
	if err := t.pods.RunInSandbox(ctx, t.instance, []string{pod.ProxyProgram, "doctor-wake"}); err != nil {
		return err
	}
	return t.awaitProbe(ctx, selftest.Finished)
}

// runControl has the mock as its resolver, so that none of its questions leaves the cluster.
func (t *trial) runControl(ctx context.Context) error {
	targets := t.targets
	targets.Plain = true
	encoded, err := json.Marshal(targets)
	if err != nil {
		return err
	}
	control, err := t.start(ctx, "doctor-control", kubernetes.Plain{Args: []string{"doctor-probe", string(encoded)}, AsSandbox: true, Resolver: targets.Mock})
	if err == nil {
		t.control, err = awaitText(ctx, control, selftest.Finished)
	}
	return err
}

func (t *trial) look(ctx context.Context, probe string) (s seen, err error) {
	s.probe = probe
	s.mock, err = t.mock.Output(ctx)
	if err == nil && t.targets.HostSide.IsValid() {
		s.host, err = t.host.Output(ctx)
	}
	if err == nil && t.targets.Neighbour.IsValid() {
		s.next, err = t.next.mock.Output(ctx)
	}
	return s, err
}
