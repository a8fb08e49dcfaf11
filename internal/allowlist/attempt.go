package allowlist

import (
	"net/netip"
	"slices"
)

// Attempt is something that a sandbox might try, as far as it is known.
type Attempt struct {
	Target  Target     // port 0 makes it a DNS question
	Request *Request   // set if it is one HTTP request
	Addr    netip.Addr // what the name resolves to, if that is known
	Opaque  bool       // its bytes cannot be read as HTTP
}

// Judge returns the decision that the gate reaches about a, where nobody has allowed it
// once. A test of the gate holds the two to each other.
func (p *Policy) Judge(a Attempt) Decision {
	if a.Target.Port == 0 {
		return p.DecideName(a.Target.Host)
	}
	host, content := p.Decide(a.Target), Decision{Verdict: Allow}
	if a.Opaque && p.Inspects(a.Target) {
		content = Decision{Deny, ReasonUninspectable, ""}
	} else if a.Request != nil {
		content = p.DecideRequest(a.Target, *a.Request)
	}
	switch {
	case host.Verdict == Deny:
		return host
	case content.Verdict == Deny:
		return content
	case host.Verdict == Ask:
		return host
	}
	if addr := p.DecideAddr(netip.AddrPortFrom(a.Addr, a.Target.Port)); a.Addr.IsValid() && addr.Verdict != Allow {
		return addr
	}
	if content.Reason != "" {
		return content
	}
	return host
}

// Explain is Decision.Explain for a decision of Judge.
func (a Attempt) Explain(d Decision) (why, remedy string) {
	switch {
	case d.Reason == ReasonNoRequestRule, d.Reason == ReasonAmbiguous:
		return a.Request.Explain()
	case (d.Reason == ReasonNotPublic || d.Reason == ReasonSynthetic) && a.Addr.IsValid():
		return d.Explain(Target{Addr: a.Addr, Port: a.Target.Port})
	}
	return d.Explain(a.Target)
}

// Example returns a name that r covers. For a wildcard, it is one that no narrower rule is likely to.
func (r Rule) Example() Host {
	if below, err := ParseHost("_." + r.Host.name); r.Wildcard && err == nil {
		return below
	}
	return r.Host
}

// Edges returns, in order, the ports at which p's decision about h may change, starting with
// port 1. Each stands for all up to the next, so a wide range costs no more than one port.
func (p *Policy) Edges(h Host) []uint16 {
	ranges := slices.Clone(webPorts)
	for _, ix := range [...]index{p.allow, p.granted, p.deny, p.refused} {
		for _, rules := range ix.covering(h) {
			for _, r := range rules {
				ranges = append(ranges, r.ports())
			}
		}
	}
	if h == HostGateway {
		for _, port := range p.hostPorts {
			ranges = append(ranges, portRange{port, port})
		}
	}
	edges := []uint16{1}
	for _, r := range ranges {
		edges = append(edges, max(r.first, 1), max(r.last+1, 1))
	}
	slices.Sort(edges)
	return slices.Compact(edges)
}
