package config

import (
	"strings"

	"sallyport/internal/allowlist"
)

var (
	hostedName  = oneOf(string(allowlist.HostedAsk), string(allowlist.HostedDeny), string(allowlist.HostedAllow))
	hostedTools = parsed(func(s string) (allowlist.HostedTools, error) {
		name, err := hostedName.parse(strings.ToLower(s))
		return allowlist.HostedTools(name), err
	}).withWords(hostedName.words...).checkedBy(func(h allowlist.HostedTools) error { return hostedName.check(string(h)) })
)

// judgingNeedsInspection reads hosted_tools into h. The proxy alone takes only allow.
func judgingNeedsInspection(h *allowlist.HostedTools) func(*decoder, field, reader) error {
	return func(d *decoder, f field, read reader) error {
		if err := read(d, f); err != nil || d.view != networkOnly || !h.Judges() {
			return err
		}
		return d.fail(f, errNoInspection)
	}
}

const hostedToolsKey = "sandbox.network.hosted_tools"

// hostedLooseness ranks hosted_tools, for a layer that may tighten it.
func hostedLooseness(s *Sandbox) float64 {
	h := s.Network.HostedTools
	return oneIf(h != allowlist.HostedDeny) + oneIf(!h.Judges())
}
