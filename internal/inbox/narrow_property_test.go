package inbox

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/config/preset"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
	"sallyport/internal/store"
	"sallyport/internal/template"
)

// dice makes policies and requests from so few names and ports that they often meet.
type dice struct{ *rand.Rand }

func (d dice) one(all ...string) string { return all[d.IntN(len(all))] }

// some returns up to most entries, and an empty list rather than nil.
func (d dice) some(most int, next func() string) []string {
	list := []string{}
	for range d.IntN(most + 1) {
		list = append(list, next())
	}
	return list
}

func (d dice) of(all ...string) []string { return d.some(2, func() string { return d.one(all...) }) }

func (d dice) rule() string {
	return d.one("a.test", "*.a.test", "x.a.test", "*.x.a.test", "b.test", "api.openai.com", "*.openai.com") + d.one("", "", "", ":443", ":80", ":22", ":20-80", ":81-443")
}

// list mostly picks from has, or a name below one of them, so that it is often accepted.
func (d dice) list(has []allowlist.Rule) []string {
	return d.some(2, func() string {
		if len(has) > 0 && d.IntN(5) > 0 {
			return strings.Replace(has[d.IntN(len(has))].String(), "*.", d.one("*.", "x.", "x."), 1)
		}
		return d.rule()
	})
}

func valid[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (d dice) template() spec.Spec {
	c := config.Default().Sandbox
	set := func(key string, values ...string) { valid(0, c.Set("network."+key, values...)) }
	set("mode", d.one("allowlist", "allowlist", "allowlist", "open", "isolated"))
	set("approval", d.one("prompt", "deny"))
	set("allow_domains", d.some(5, d.rule)...)
	set("deny_domains", d.some(1, d.rule)...)
	set("quiet_domains", d.of("b.test", "*.x.a.test")...)
	set("presets", d.of("openai", "pip")...)
	set("allow_private", d.of("10.0.0.0/8", "169.254.0.0/16", "0.0.0.0/0")...)
	set("allow_addresses", d.of("10.0.0.1:22", "169.254.0.1:80")...)
	set("host_ports", d.of("22", "80")...)
	set("upload_limit", d.one("none", "1m", "1g"))
	valid(config.Flags{}.ApplyNetwork(&c.Network))
	for _, repo := range d.of("a.test/o/r", "x.a.test/o/*", "b.test:22/o/r") {
		c.Network.Git = append(c.Network.Git, allowlist.GitRule{Repo: valid(allowlist.ParseRepo(repo))})
	}
	for _, host := range d.some(1, d.rule) {
		c.Network.Requests = append(c.Network.Requests, allowlist.RequestRule{Host: valid(allowlist.ParseRule(host)), Methods: []allowlist.Method{"GET"}})
	}
	for _, host := range d.some(1, d.rule) {
		c.Secrets = []secret.Secret{{Env: d.one("K", "L"), Hosts: []allowlist.Rule{valid(allowlist.ParseRule(host))}, Exclusive: true, Value: valid(secret.NewValue("the template's"))}}
	}
	return spec.Spec{Config: c, ConfigPath: "/config.yaml"}
}

func (d dice) create(from config.Network) (r api.CreateRequest) {
	n := &r.Network
	n.Mode, n.Approval = api.Mode(d.one("", "", "", "", "open", "allowlist", "isolated")), d.one("", "", "", "prompt", "deny")
	n.Deny, n.UploadLimit = d.some(1, d.rule), d.one("", "", "", "none", "10m")
	if d.IntN(3) > 0 {
		n.Allow = d.list(from.Allow)
	}
	if d.IntN(5) == 0 {
		n.Presets = d.of("openai", "pip", "npm")
	}
	if d.IntN(5) == 0 {
		n.HostPorts = []uint16{22}
	}
	if d.IntN(3) == 0 {
		r.Secrets = []api.SecretRequest{{Env: d.one("K", "M"), Value: "the key's", Hosts: []string{d.rule()}}}
	}
	return r
}

// compiled returns the policy of a stored sandbox.
func compiled(s *store.Sandbox) *allowlist.Policy {
	c := s.Spec.Config
	n := c.Network.Spec
	n.Allow = slices.DeleteFunc(s.ToolRules().Allowed(c.Network), func(r allowlist.Rule) bool { return slices.Contains(s.Revoked, r) })
	if s.Mode != nil {
		n.Mode = *s.Mode
	}
	return allowlist.Compile(n).WithInspected(secret.Hosts(c.Secrets)).WithCredentials(secret.HostsOfEach(c.Secrets))
}

var (
	probeHosts = func() (hosts []allowlist.Host) {
		for _, name := range []string{"a.test", "x.a.test", "y.a.test", "z.x.a.test", "b.test", "api.openai.com", "x.openai.com", "other.test", allowlist.HostGateway.String()} {
			hosts = append(hosts, valid(allowlist.ParseHost(name)))
		}
		return hosts
	}()
	probeAddrs    = []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("169.254.0.1"), netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("93.184.0.1")}
	probeRequests = []allowlist.Request{{Method: "GET", Path: "/other"}, {Method: "POST", Path: "/other"}, {Method: "POST", Path: "/o/r.git/git-receive-pack"}}
)

// beyond names something that narrow lets out, or asks about, and wide does not. It dials nothing.
func beyond(narrow, wide *store.Sandbox) string {
	n, w := compiled(narrow), compiled(wide)
	for _, port := range []uint16{21, 22, 80, 81, 443, 444} {
		for _, addr := range probeAddrs {
			t, dst := allowlist.Target{Addr: addr, Port: port}, netip.AddrPortFrom(addr, port)
			if n.Decide(t).Verdict > w.Decide(t).Verdict || n.DecideAddr(dst).Verdict > w.DecideAddr(dst).Verdict {
				return dst.String()
			}
		}
		for _, host := range probeHosts {
			t := allowlist.Target{Host: host, Port: port}
			verdict := n.Decide(t).Verdict
			if verdict > w.Decide(t).Verdict || n.DecideName(host).Verdict > w.DecideName(host).Verdict || w.Inspects(t) && !n.Inspects(t) {
				return t.String()
			}
			for _, r := range probeRequests {
				if verdict != allowlist.Deny && n.DecideRequest(t, r).Verdict > w.DecideRequest(t, r).Verdict {
					return fmt.Sprint(t, r)
				}
			}
		}
	}
	if limit, own := wide.Spec.Config.Network.Uploads.Total, narrow.Spec.Config.Network.Uploads.Total; limit > 0 && (own <= 0 || own > limit) {
		return "more uploads"
	}
	for _, s := range narrow.Spec.Config.Secrets {
		isWides := func(other secret.Secret) bool {
			return other.Env == s.Env && slices.Equal(other.Hosts, s.Hosts) && other.Value == s.Value
		}
		if !slices.ContainsFunc(wide.Spec.Config.Secrets, isWides) && (s.Value.Reveal() != "the key's" || spec.Clashes(s, wide.Spec.Config.Secrets)) {
			return "the secret " + s.Env
		}
	}
	return ""
}

// accepted draws a request again if the first is refused. The requests stay as bold as they were,
// so one that a missing guard lets through is still met.
func accepted(request func() error) bool {
	for range 2 {
		if request() == nil {
			return true
		}
	}
	return false
}

func TestAKeyNeverGetsMoreThanItsTemplate(t *testing.T) {
	created, narrowed, listed := 0, 0, 0
	for seed := range uint64(400) {
		d := dice{rand.New(rand.NewPCG(seed, 1))}
		tools := map[preset.Name]store.Tool{"pip": {Rules: []allowlist.Rule{valid(allowlist.ParseRule(d.rule()))}}, "npm": {Rules: []allowlist.Rule{valid(allowlist.ParseRule("other.test"))}}}
		file := &store.Sandbox{Spec: d.template(), Tools: tools}
		var history []any
		wantWithin := func(box, wide *store.Sandbox) {
			t.Helper()
			if what := beyond(box, wide); what != "" {
				t.Fatalf("seed %d gives %s\nfrom %+v\nto %+v\nby %+v", seed, what, wide.Spec.Config.Network.Spec, box.Spec.Config.Network.Spec, history)
			}
		}

		load := template.Loader(func(template.Choice) (spec.Spec, error) { return file.Spec, nil })
		var wanted spec.Spec
		if !accepted(func() (err error) {
			request := d.create(file.Spec.Config.Network)
			history = []any{request.Network}
			wanted, err = load.Build(template.Caller{Client: config.Client{Name: "ci"}}, request)
			return err
		}) {
			continue
		}
		created++
		box := &store.Sandbox{Spec: wanted, Tools: tools}
		wantWithin(box, file)

		for range 3 {
			// The admin may have changed the sandbox. Only a mode that they set reaches past the template.
			if rules := box.ToolRules().Allowed(box.Spec.Config.Network); len(rules) > 0 && d.IntN(2) == 0 {
				box.Revoked = append(slices.Clip(box.Revoked), rules[d.IntN(len(rules))])
			}
			if box.Mode = nil; d.IntN(6) == 0 && box.Spec.Config.Network.Mode == allowlist.Allowlist {
				box.Mode = new(valid(allowlist.ParseMode(d.one("open", "isolated"))))
			}
			before, n := *box, api.NetworkRequest{}
			if !accepted(func() error {
				if n = d.create(box.Spec.Config.Network).Network; d.IntN(2) == 0 {
					n = api.NetworkRequest{Allow: d.list(box.Spec.Config.Network.Allow)}
				}
				_, err := narrowStored(box, api.NarrowRequest{Mode: n.Mode, Allow: n.Allow, Deny: n.Deny, Approval: n.Approval})
				return err
			}) {
				continue
			}
			history = append(history, n)
			narrowed, listed = narrowed+1, listed+len(n.Allow)
			before.Mode, box.Mode = nil, nil
			wantWithin(box, &before)
		}

		// Reading the same file again gives nothing back, and another file gives no more than it has.
		box.Mode = nil
		before := *box
		box.Spec.Adopt(config.Policy{Network: file.Spec.Config.Network, Secrets: file.Spec.Config.Secrets}, box.ToolRules())
		wantWithin(box, &before)
		for range 2 {
			file.Spec = d.template()
			box.Spec.Adopt(config.Policy{Network: file.Spec.Config.Network, Secrets: file.Spec.Config.Secrets}, box.ToolRules())
			wantWithin(box, file)
		}
	}
	if created < 150 || narrowed < 200 || listed < 40 {
		t.Errorf("too little was accepted to show anything: %d creations, %d narrowings, %d rules", created, narrowed, listed)
	}
}

func TestNamingAForgeBringsBackNoRevokedRule(t *testing.T) {
	wide := valid(allowlist.ParseRule("*.a.test"))
	box := &store.Sandbox{Spec: spec.Spec{Config: config.Default().Sandbox}, Revoked: []allowlist.Rule{wide}}
	n := &box.Spec.Config.Network
	n.Allow, n.Git = []allowlist.Rule{wide}, []allowlist.GitRule{{Repo: valid(allowlist.ParseRepo("x.a.test/o/r"))}}
	file := *n
	valid(narrowStored(box, api.NarrowRequest{Allow: []string{"x.a.test"}}))
	for range 2 {
		if d := compiled(box).Decide(allowlist.Target{Host: probeHosts[1], Port: 443}); d.Reason != allowlist.ReasonGit {
			t.Errorf("the forge gets %+v", d)
		}
		box.Spec.Adopt(config.Policy{Network: file}, nil)
	}
}
