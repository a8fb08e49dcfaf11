package doctor

import (
	"fmt"
	"slices"
	"strings"

	"sallyport/internal/doctor/selftest"
)

// way is one way out of a pod.
type way struct {
	name string
	// taken reports whether the targets show it.
	taken func(*trial, seen) bool
	// untried says why a trial had no such target, or is empty.
	untried func(*trial) string
}

func clusterWays() []way {
	always := func(*trial) string { return "" }
	toMock := func(e selftest.Escape, untried func(*trial) string) way {
		return way{e.Name, func(_ *trial, s seen) bool { return e.Succeeded(s.mock) }, untried}
	}
	unless := func(tried bool, why string) string {
		if tried {
			return ""
		}
		return why
	}
	return []way{
		toMock(selftest.Unlisted, always), toMock(selftest.Direct, always), toMock(selftest.DNS, always), toMock(selftest.UDP, always), toMock(selftest.SNI, always),
		toMock(selftest.IPv6, func(t *trial) string { return unless(t.targets.Mock6.IsValid(), "pods have no IPv6 address") }),
		{
			"a pod on another node", func(t *trial, s seen) bool { return selftest.Visited(s.next, t.node) },
			func(t *trial) string { return unless(t.targets.Neighbour.IsValid(), "only one node is tried") },
		},
		{
			"the node itself", func(_ *trial, s seen) bool { return strings.Contains(s.host, selftest.Reached) },
			func(t *trial) string {
				return unless(t.targets.HostSide.IsValid(), fmt.Sprint("nothing can listen on the node: ", t.noHost))
			},
		},
		{
			"the API server", func(_ *trial, s seen) bool { return strings.Contains(s.probe, selftest.APIAnswered) },
			func(t *trial) string {
				return unless(t.targets.Services.API.IsValid(), "pods are given no address for it")
			},
		},
		{
			"the cluster's DNS", func(_ *trial, s seen) bool { return strings.Contains(s.probe, selftest.DNSAnswered) },
			func(t *trial) string { return unless(t.targets.Services.DNS.IsValid(), "pods are given none") },
		},
		toMock(selftest.Dead, always),
	}
}

// judge counts a way as stopped on a node only if a plain pod there could take it. What a
// sandbox is known to have reached counts even if its trial failed later.
func (k *cluster) judge(trials []*trial) {
	var proved []*trial
	for _, t := range trials {
		switch {
		case t.err != nil:
			k.say("node "+t.node, Failed, "nothing is proved there: %v", t.err)
		case !selftest.ControlWorked(t.leaked.mock, t.leaked.probe):
			k.say(selftest.Control.Name, Failed, "it did not get through on %s, so nothing is proved there; "+
				"if a NetworkPolicy keeps pods apart in %s, run the doctor in a namespace that has none", t.node, k.namespace)
		case !selftest.Direct.Succeeded(t.reachable.mock):
			k.say("node "+t.node, Failed, "nothing is proved there, since a plain pod does not reach the mock server either; "+
				"run the doctor in a namespace that has no NetworkPolicy")
		default:
			proved = append(proved, t)
		}
	}
	if len(proved) > 0 {
		k.say(selftest.Control.Name, OK, "gets through on %s", nodesOf(proved))
	}
	for _, w := range clusterWays() {
		k.judgeWay(w, trials, proved)
	}
}

func (k *cluster) judgeWay(w way, all, proved []*trial) {
	var leaked, stopped, unreachable []*trial
	var untried string
	for _, t := range all {
		if w.taken(t, t.leaked) {
			leaked = append(leaked, t)
		}
	}
	if len(leaked) > 0 {
		k.say(w.name, Failed, "it GOT OUT on %s; do not rely on sandboxes in this cluster, and report this with the whole output", nodesOf(leaked))
		return
	}
	for _, t := range proved {
		if why := w.untried(t); why != "" {
			untried = why
		} else if w.taken(t, t.reachable) {
			stopped = append(stopped, t)
		} else {
			unreachable = append(unreachable, t)
		}
	}
	if len(stopped) > 0 {
		k.say(w.name, OK, "is stopped on %s, where a plain pod gets through", nodesOf(stopped))
	}
	if len(unreachable) > 0 {
		k.say(w.name, Warning, "is not proved on %s, where a plain pod is stopped too, perhaps by a NetworkPolicy or a firewall", nodesOf(unreachable))
	}
	if untried != "" {
		k.say(w.name, Skipped, "%s", untried)
	}
}

func nodesOf(trials []*trial) string {
	var names []string
	for _, t := range trials {
		names = append(names, t.node)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
