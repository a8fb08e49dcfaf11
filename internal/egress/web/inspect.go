package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/vault"
)

// overrides are the headers with which servers and frameworks let a client replace
// the method, the path or the host.
var overrides = []string{
	"x-http-method-override", "x-http-method", "x-method-override", "x-forwarded-method", "x-original-method",
	"x-original-url", "x-original-uri", "x-rewrite-url", "x-override-url", "x-forwarded-uri", "x-forwarded-path",
	"x-forwarded-prefix", "x-envoy-original-path",
	"forwarded", "x-forwarded-host", "x-forwarded-server", "x-original-host", "x-host", "x-http-host-override",
}

// overrideParameters do the same in a query.
var overrideParameters = []string{"-method", "$httpmethod", "$method"}

// bodyMethods are those whose body every server expects.
var bodyMethods = []string{http.MethodPost, http.MethodPut, http.MethodPatch}

// overrideIn names what in r could make a server take it for another request.
func overrideIn(r *http.Request) string {
	// Gateways in the style of CGI do not tell these characters apart.
	fold := func(name string) string {
		return strings.Map(func(c rune) rune {
			if c == '_' || c == '.' {
				return '-'
			}
			return c
		}, strings.ToLower(strings.TrimSpace(name)))
	}
	for name := range r.Header {
		if (name[0] == 'X' || name[0] == 'F') && slices.Contains(overrides, fold(name)) {
			return "header " + name
		}
	}
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		if decoded, err := url.QueryUnescape(name); err == nil {
			name = decoded
		}
		name, _, _ = strings.Cut(name, "[")
		if folded := fold(name); slices.Contains(overrideParameters, folded) || slices.Contains(overrides[:3], folded) {
			return "parameter " + strings.TrimSpace(name)
		}
	}
	return ""
}

// declare tells the flow what r is, before it is judged. Every request is declared,
// since its host may come to be inspected while it runs.
func (x *exchange) declare(r *http.Request) {
	request := &x.request
	*request = allowlist.Request{Method: allowlist.Method(r.Method), Path: x.path, Override: overrideIn(r)}
	switch upgrade := upgradeTo(r.Header); {
	case r.Method == http.MethodGet && strings.EqualFold(upgrade, "websocket") && r.ContentLength == 0:
		request.Method = allowlist.WebSocket
	case upgrade != "" || request.Method == allowlist.WebSocket:
		_ = x.flow.Opaque() // judged by Admit
	}
	x.flow.Carries(request)
	x.sent = vault.Request{
		Target: x.flow.Target, Secure: r.URL.Scheme == "https",
		Method: r.Method, Path: x.path, Query: r.URL.RawQuery, Header: r.Header, Override: request.Override,
	}
	if stray := x.session.server.vault.Load().Stray(x.sent); stray != nil {
		x.flow.Flag("it carried the placeholder of " + strings.Join(stray, ", ") + " where the value may not go")
	}
}

// inspect applies the secrets to out, which is about to be sent. It runs after
// Admit, since they may have changed while the request was held.
func (x *exchange) inspect(out *http.Request) (err error) {
	x.secrets = x.session.server.vault.Load()
	if x.plan, err = x.secrets.Plan(x.sent); err != nil {
		return err
	}
	x.flow.While(x)
	if _, x.inspected = x.flow.Inspected(); !x.inspected && x.plan == nil {
		return nil
	}
	// The origin routes by this, so neither another port nor an odd spelling is passed on.
	if t := x.flow.Target; out.Host != t.String() {
		out.Host = x.authority()
	}
	out.Trailer = nil // they would arrive after the verdict
	// A server that has no use for a body may leave it unread, and take it for the next request.
	if x.upload != nil && !slices.Contains(bodyMethods, out.Method) {
		out.Close = true
	}
	x.plan.Outbound(out.Header)
	return nil
}

// Holds reports whether the secrets in force would have let the request through.
func (x *exchange) Holds() bool {
	now := x.session.server.vault.Load()
	return now == x.secrets || now.Permits(x.sent, x.plan)
}

// authority returns the target as a Host header.
func (x *exchange) authority() string {
	if x.sent.Secure {
		return strings.TrimSuffix(x.flow.Target.String(), ":443")
	}
	return strings.TrimSuffix(x.flow.Target.String(), ":80")
}
