// Package suggest turns a log into the additions to a config file that would have let
// its traffic through. The sandbox chose every name in that log, so a suggestion is
// something to read before it is trusted.
package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"sallyport/api"
	"sallyport/internal/aio"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/config/preset"
)

const (
	// MaxTargets bounds the pairs of name and port that are considered.
	MaxTargets  = 5000
	maxUnusable = 20
)

// Traffic sums up records, in bounded space.
type Traffic struct {
	base       config.Network
	policy     *allowlist.Policy
	background []allowlist.Rule

	uses       map[allowlist.Target]*use // port 0 is for lookups
	registries map[preset.Name][]allowlist.Rule
	unusable   map[string]bool
	incomplete bool

	firstSandbox  string
	manySandboxes bool
}

// use sums up the attempts to reach one target.
type use struct {
	answered, failed, private bool
	denied                    bool // by the user, the last time
	up, down                  int64
}

// New returns an empty Traffic, for a config file whose network settings are base.
func New(base config.Network) *Traffic {
	spec := base.Spec
	spec.Mode, spec.Learn = allowlist.Allowlist, false
	return &Traffic{
		base: base, policy: allowlist.Compile(spec), background: aio.QuietHosts(),
		uses: map[allowlist.Target]*use{}, registries: map[preset.Name][]allowlist.Rule{}, unusable: map[string]bool{},
	}
}

// Add counts a record. Records must come oldest first.
func (t *Traffic) Add(r api.Record) {
	t.firstSandbox = cmp.Or(t.firstSandbox, r.SandboxID)
	if r.SandboxID != t.firstSandbox {
		t.manySandboxes = true
	}
	host, err := allowlist.ParseHost(r.Host)
	target := allowlist.Target{Host: host, Port: r.Port}
	switch reason := allowlist.Reason(r.Reason); {
	case r.Kind == api.RecordGap, r.Host == "" && r.Count > 0 && reason == allowlist.ReasonNotListed:
		t.incomplete = true
	case r.Kind == api.RecordPolicy && r.Reason == preset.Reason && err == nil:
		t.addRegistry(preset.Name(r.Rule), allowlist.Rule{Host: host, Port: r.Port})
	case !r.Kind.IsTraffic() || r.Kind == api.RecordPackets || reason == allowlist.ReasonIsolated || reason == allowlist.ReasonDenyRule:
	case err != nil:
		if target.Addr, err = netip.ParseAddr(r.Host); err == nil && target.Addr.Zone() == "" {
			t.addUnusable(target, "allow_addresses")
		}
	case host == allowlist.HostGateway:
		t.addUnusable(target, "host_ports")
	case host.Parent().IsZero():
	case r.Refused() && slices.ContainsFunc(t.background, func(quiet allowlist.Rule) bool { return quiet.Covers(host) }):
	default:
		t.addUse(target, r)
	}
}

func (t *Traffic) addRegistry(name preset.Name, rule allowlist.Rule) {
	if known := t.registries[name]; name.IsTool() && len(known) < preset.MaxRules && !slices.Contains(known, rule) {
		t.registries[name] = append(known, rule)
	}
}

// addUnusable notes a target that only the setting key can allow. It is never suggested.
func (t *Traffic) addUnusable(target allowlist.Target, key string) {
	if len(t.unusable) < maxUnusable && decide(t.policy, target).Verdict != allowlist.Allow {
		shown := target.String()
		if target.Port == 0 {
			shown = target.Name()
		}
		t.unusable[fmt.Sprintf("Left out: %s, which only %s can allow.", shown, key)] = true
	}
}

func (t *Traffic) addUse(target allowlist.Target, r api.Record) {
	u := t.uses[target]
	if u == nil {
		if len(t.uses) == MaxTargets {
			t.incomplete = true
			return
		}
		u = new(use)
		t.uses[target] = u
	}
	u.up, u.down = u.up+r.BytesUp, u.down+r.BytesDown
	u.denied = r.Reason == string(allowlist.ReasonDeniedByUser)
	switch {
	case r.Reason == string(allowlist.ReasonNotPublic):
		u.private = true
	case r.Refused():
	case r.Error != "" && r.BytesDown == 0:
		u.failed = true
	default:
		u.answered = true
	}
}

// decide judges a connection or, with port 0, a lookup.
func decide(p *allowlist.Policy, t allowlist.Target) allowlist.Decision {
	if t.Port == 0 {
		return p.DecideName(t.Host)
	}
	return p.Decide(t)
}

// Write adds the suggestions to draft, which must be a copy of the file that New's settings
// came from. It returns the new file and a summary.
func (t *Traffic) Write(draft *config.Draft) (file []byte, summary string, err error) {
	const network = "sandbox.network."
	p := t.plan()
	if t.base.Mode != allowlist.Allowlist || len(p.presets)+len(p.allow)+len(p.deny) == 0 {
		draft.Set(network+"mode", allowlist.Allowlist.String())
	}
	marked := 0
	for _, list := range []struct {
		key     string
		entries []entry
	}{{"presets", p.presets}, {"allow_domains", p.allow}, {"deny_domains", p.deny}} {
		for _, e := range list.entries {
			draft.Add(network+list.key, e.value, e.comment())
			marked += min(len(e.warnings), 1)
		}
	}
	heading := []string{"Learned from a sandbox's traffic. Its programs chose these names: read them, above all those marked CHECK."}
	summary = fmt.Sprintf("presets added: %d, rules added: %d, marked CHECK: %d", len(p.presets), len(p.allow)+len(p.deny), marked)
	if t.incomplete {
		heading = append(heading, fmt.Sprintf("INCOMPLETE: records were lost, or there were more than %d hosts.", MaxTargets))
		summary += "; it is incomplete"
	}
	file, err = draft.Bytes(append(heading, slices.Sorted(maps.Keys(t.unusable))...)...)
	return file, summary, err
}
