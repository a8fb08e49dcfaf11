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
	"time"

	"sallyport/api"
	"sallyport/internal/aio"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/config/preset"
	"sallyport/internal/record"
)

const (
	// MaxTargets bounds the pairs of name and port that are considered.
	MaxTargets = 5000
	// maxLeftOut bounds the lines that say what was left out.
	maxLeftOut = 50
)

// Traffic sums up records, in bounded space.
type Traffic struct {
	base       config.Network
	policy     *allowlist.Policy
	origins    []*allowlist.Policy // of the other files that the sandboxes were made from
	background []allowlist.Rule
	now        time.Time

	uses       map[allowlist.Target]*use // port 0 is for lookups
	registries map[preset.Name][]allowlist.Rule
	answers    map[allowlist.Rule]answer
	remarks    []string
	leftOut    map[string]bool // sentences
	incomplete bool

	firstSandbox  string
	manySandboxes bool
}

// use sums up the attempts to reach one target.
type use struct {
	answered, failed, private bool
	refused                   bool
	inspected                 bool      // its TLS was opened
	ruled                     bool      // a request rule, or an answer about a request, decided
	passed                    time.Time // when it was last let through, other than once
	up, down                  int64
}

// New returns an empty Traffic, for a config file whose network settings are base.
func New(base config.Network) *Traffic {
	spec := base.Spec
	spec.Mode, spec.Learn = allowlist.Allowlist, false
	return &Traffic{
		base: base, policy: allowlist.Compile(spec), background: aio.QuietHosts(), now: time.Now(),
		uses: map[allowlist.Target]*use{}, registries: map[preset.Name][]allowlist.Rule{},
		answers: map[allowlist.Rule]answer{}, leftOut: map[string]bool{},
	}
}

// AddOrigin takes the settings of another file that some of the traffic ran under. A host
// that has request rules only there is not suggested, since it would get every request.
func (t *Traffic) AddOrigin(n config.Network) {
	t.origins = append(t.origins, allowlist.Compile(n.Spec))
}

// Remark adds a sentence to the comment at the top of the file.
func (t *Traffic) Remark(sentence string) { t.remarks = append(t.remarks, sentence) }

// Add counts a record.
func (t *Traffic) Add(r api.Record) {
	t.AddAnswer(r)
	t.firstSandbox = cmp.Or(t.firstSandbox, r.SandboxID)
	if r.SandboxID != t.firstSandbox && r.SandboxID != "" {
		t.manySandboxes = true
	}
	host, err := allowlist.ParseHost(r.Host)
	target := allowlist.Target{Host: host, Port: r.Port}
	switch reason := allowlist.Reason(r.Reason); {
	case r.Kind == api.RecordGap, r.Host == "" && r.Count > 0 && (reason == allowlist.ReasonNotListed || record.Unanswered(r)):
		t.incomplete = true
	case r.Kind == api.RecordPolicy && r.Reason == preset.Reason && err == nil:
		t.addRegistry(preset.Name(r.Rule), allowlist.Rule{Host: host, Port: r.Port})
	case !r.Kind.IsTraffic() || r.Kind == api.RecordPackets || reason == allowlist.ReasonIsolated || reason == allowlist.ReasonDenyRule || record.IsQuiet(r):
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
	if decide(t.policy, target).Verdict != allowlist.Allow {
		t.leaveOut("Left out: %s, which only %s can allow.", show(target), key)
	}
}

func (t *Traffic) leaveOut(format string, args ...any) {
	sentence := fmt.Sprintf(format, args...)
	if len(t.leftOut) >= maxLeftOut && !t.leftOut[sentence] {
		sentence = "More was left out than is listed here."
	}
	t.leftOut[sentence] = true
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
	reason, subject := allowlist.Reason(r.Reason), record.SubjectOf(r)
	u.inspected = u.inspected || r.Protocol == "https" && reason != allowlist.ReasonLearning
	if subject.Method != "" && (r.Rule != "" || reason == allowlist.ReasonNoRequestRule) {
		u.ruled = true
		if t.policy.DecideRequest(target, allowlist.Request{Method: allowlist.Method(r.Method), Path: r.Path}).Verdict != allowlist.Allow {
			t.leaveOut("Left out: the request %s, which no entry under requests allows.", subject)
		}
	}
	if !r.Refused() && reason != "allowed_once" && r.Time.After(u.passed) {
		u.passed = r.Time
	}
	// The answer itself may have been given in another sandbox, or have left the log.
	if rule, err := allowlist.ParseRule(r.Rule); reason == allowlist.ReasonDeniedByUser && err == nil {
		t.note(rule, denied, r.Time)
	}
	switch {
	case reason == allowlist.ReasonNotPublic:
		u.private = true
	case r.Refused():
		u.refused = u.refused || subject.Method == ""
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
	if len(t.leftOut) > 0 {
		summary += "; its first lines say what was left out"
	}
	if t.incomplete {
		heading = append(heading, fmt.Sprintf("INCOMPLETE: the log has a gap, or there were more than %d hosts, so names and denials may be missing.", MaxTargets))
		summary += "; it may be incomplete"
	}
	file, err = draft.Bytes(slices.Concat(heading, t.remarks, slices.Sorted(maps.Keys(t.leftOut)))...)
	return file, summary, err
}
