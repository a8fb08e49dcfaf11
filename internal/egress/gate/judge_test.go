package gate

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/record"
)

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func someRules(r *rand.Rand, most int) (rules []allowlist.Rule) {
	for range r.IntN(most + 1) {
		rule, _ := allowlist.ParseRule(pick(r, "a.test", "*.a.test", "x.a.test") + pick(r, "", ":80", ":443", ":22", ":20-90", ":85-450"))
		rules = append(rules, rule)
	}
	return rules
}

func somePolicy(r *rand.Rand) *allowlist.Policy {
	spec := allowlist.Spec{
		Mode: pick(r, allowlist.Isolated, allowlist.Allowlist, allowlist.Allowlist, allowlist.Open), Prompt: r.IntN(2) == 0, Learn: r.IntN(8) == 0,
		Allow: someRules(r, 4), Deny: someRules(r, 1), Quiet: someRules(r, 1), HostPorts: []uint16{22},
		AllowPrivate: pick(r, nil, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}),
	}
	actions := map[allowlist.ActionAt]bool{}
	for _, host := range someRules(r, 2) {
		spec.Requests = append(spec.Requests, allowlist.RequestRule{Host: host, Methods: []allowlist.Method{"GET"}})
		actions[allowlist.ActionAt{Host: host, Action: allowlist.Action{Method: "PUT", Path: "/"}}] = r.IntN(2) == 0
	}
	return allowlist.Compile(spec).WithInspected(someRules(r, 1)).WithAnswers(someRules(r, 2), someRules(r, 1), actions)
}

func someTarget(r *rand.Rand) allowlist.Target {
	target, _ := allowlist.ParseTarget(pick(r, "a.test", "x.a.test", "y.a.test", "host.docker.internal", "10.0.0.1"), pick[uint16](r, 22, 80, 443, 86))
	return target
}

// The API's verdicts leave out what only a live flow has, which must not matter to a plain one. Nothing here is dialled.
func TestPolicyJudgesAsAFlowIsJudged(t *testing.T) {
	r, g := rand.New(rand.NewPCG(1, 2)), New(func(record.Record) {}, false)
	reasons := map[allowlist.Reason]bool{}
	for range 5000 {
		policy := somePolicy(r)
		g.policy.Store(policy)
		a := allowlist.Attempt{Target: someTarget(r), Addr: pick(r, netip.Addr{}, netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("2000::1"))}
		if a.Opaque = r.IntN(4) == 0; !a.Opaque {
			a.Request = pick(r, nil, &allowlist.Request{Method: "GET", Path: "/"}, &allowlist.Request{Method: "PUT", Path: "/"})
		}
		f := &Flow{client: &Client{gate: g}, facts: Facts{Target: a.Target, Opaque: a.Opaque, Request: a.Request}}
		if a.Addr.IsValid() {
			f.facts.Addr = netip.AddrPortFrom(a.Addr, a.Target.Port)
		}
		got, want := policy.Judge(a), f.judgeLocked()
		if reasons[want.Reason] = true; got != want {
			t.Fatalf("%+v: got %+v, but the gate says %+v", a, got, want)
		}
	}
	if len(reasons) < 13 {
		t.Errorf("only these reasons were tried: %v", reasons)
	}
}

// A preview looks only at the edges, so nothing may change between them.
func TestVerdictsChangeOnlyAtAPolicysEdges(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		policy, target := somePolicy(r), someTarget(r)
		edges, last := policy.Edges(target.Host), allowlist.Decision{}
		for target.Port = 1; target.Port < 500; target.Port++ {
			d := policy.Decide(target)
			if d != last && !slices.Contains(edges, target.Port) {
				t.Fatalf("%s gets %+v after %+v, and the edges are %v", target, d, last, edges)
			}
			last = d
		}
	}
}
