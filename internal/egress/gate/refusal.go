package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"unicode"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/text"
)

// Reasons that arise on the way through the gate, beside the policy's own.
const (
	ReasonOnce         allowlist.Reason = "allowed_once"
	ReasonPending      allowlist.Reason = "awaiting_approval"
	ReasonTimedOut     allowlist.Reason = "approval_timeout"
	ReasonMismatch     allowlist.Reason = "name_mismatch"
	ReasonProtocol     allowlist.Reason = "wrong_protocol"
	ReasonUnknownAddr  allowlist.Reason = "unknown_address"
	ReasonLimit        allowlist.Reason = "limit"
	ReasonBadRequest   allowlist.Reason = "bad_request"
	ReasonNotForwarded allowlist.Reason = "not_tcp"
)

// Refusal says why a flow did not get through, for the program and for the log.
type Refusal struct {
	Target allowlist.Target
	Status int // of the HTTP reply
	Reason allowlist.Reason
	Rule   string
	Addr   netip.Addr // the address at fault, if one is
	Why    string
	Remedy string
	// kind is the error type of RFC 9209, section 2.3.
	kind string
}

// Ways in which an allowed flow ends badly.
var (
	ErrClientGone   = trouble("client_closed", "connection_terminated", "the program closed the connection")
	ErrClientSilent = trouble("client_silent", "connection_terminated", "the program connected and sent nothing")
	errBroken       = trouble("connection_reset", "connection_terminated", "the connection broke")
	errShut         = trouble("proxy_stopped", "connection_terminated", "the proxy stopped")
	errRevoked      = &Refusal{
		Status: http.StatusForbidden, Reason: "revoked", kind: "http_request_denied",
		Why: "the policy changed and no longer allows it",
	}
)

func trouble(reason allowlist.Reason, kind, why string) *Refusal {
	return &Refusal{Status: http.StatusBadGateway, Reason: reason, kind: kind, Why: why}
}

func (r *Refusal) Error() string { return r.Why }

// Denied tells a refusal by the proxy from trouble with a flow that it allowed.
func (r *Refusal) Denied() bool {
	return r.Status != http.StatusBadGateway && r.Status != http.StatusGatewayTimeout && r.Reason != errRevoked.Reason
}

// Reply returns the headers and body of an HTTP reply that explains r.
func (r *Refusal) Reply() (http.Header, string) {
	verb, target := "refused", "this request"
	if r.Status == http.StatusBadGateway || r.Status == http.StatusGatewayTimeout {
		verb = "could not reach"
	}
	if r.Target.Name() != "" {
		target = r.Target.String()
	}
	body := fmt.Sprintf("Sallyport %s %s: %s.\nReason: %s\n", verb, target, text.Plain(r.Why), r.Reason)
	if r.Remedy != "" {
		body += "Remedy: " + r.Remedy + ".\n"
	}
	return http.Header{
		"Content-Type":           {"text/plain; charset=utf-8"},
		"Content-Length":         {fmt.Sprint(len(body))},
		"X-Content-Type-Options": {"nosniff"},
		"Cache-Control":          {"no-store"},
		"Proxy-Status":           {fmt.Sprintf("sallyport; error=%s; details=%q", r.kind, r.Reason)},
	}, body
}

// Forbid returns a denial that does not come from the policy.
func Forbid(t allowlist.Target, reason allowlist.Reason, why, remedy string) *Refusal {
	return &Refusal{Target: t, Status: http.StatusForbidden, Reason: reason, Why: why, Remedy: remedy, kind: "http_request_denied"}
}

// BadName refuses a request whose host could not be parsed.
func BadName(err error) *Refusal {
	return Forbid(allowlist.Target{}, allowlist.ReasonBadName, err.Error(), `use a name like "example.org"`)
}

// BadRequest refuses something that is not a proxy request.
func BadRequest(why, remedy string) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Reason: ReasonBadRequest, Why: why, Remedy: remedy, kind: "http_request_error"}
}

// CheckName returns a refusal unless claimed, an SNI or Host as the client sent
// it in field, is the target's name. A Unicode spelling is not: it is forwarded
// as it is, and the server would not read it as that name.
func CheckName(t allowlist.Target, field, claimed string) error {
	if got, err := allowlist.ParseTarget(claimed, t.Port); err == nil && got.Host == t.Host && IsASCII(claimed) &&
		(field != "SNI" || !strings.Contains(claimed, ":")) {
		return nil
	}
	why := fmt.Sprintf("its %s is %q, not the name it connected to", field, text.Clip(claimed, 255))
	if claimed == "" {
		why = "it has no " + field
	}
	return Forbid(t, ReasonMismatch, why, fmt.Sprintf("send %s as the %s, or connect to the other name", t.Host, field))
}

// IsASCII reports whether a name is spelled as it must be on the wire.
func IsASCII(name string) bool {
	return !strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII })
}

func denied(t allowlist.Target, d allowlist.Decision) *Refusal {
	why, remedy := d.Explain(t)
	r := Forbid(t, d.Reason, why, remedy)
	if r.Rule = d.Rule; d.Reason == allowlist.ReasonNotPublic {
		r.kind = "destination_ip_prohibited"
	}
	return r
}

func deniedAddress(t allowlist.Target, addr netip.Addr) *Refusal {
	r := denied(allowlist.Target{Addr: addr, Port: t.Port}, allowlist.Decision{Reason: allowlist.ReasonNotPublic})
	r.Target, r.Addr = t, addr
	return r
}

func ownAddress(t allowlist.Target, addr netip.Addr) *Refusal {
	r := deniedAddress(t, addr)
	r.Why = fmt.Sprintf("its address %s is the proxy's own", addr)
	r.Remedy = "to reach a port on the host, add it to host_ports and connect to " + allowlist.HostGateway.String()
	return r
}

func unanswered(q approval.Subject, outcome approval.Outcome) *Refusal {
	const retry = "ask the user to approve it (launcher prompts), then try again"
	t := q.Target()
	why, remedy := "it is not on the allowlist", fmt.Sprintf("add %q to allow_domains", allowlist.RuleFor(t))
	if !q.Action.AboutHost() {
		why, remedy = q.Action.Request().Explain()
	}
	switch outcome {
	case approval.DeniedOnce:
		return Forbid(t, allowlist.ReasonDeniedByUser, "the user denied it", "ask the user before trying again")
	case approval.TimedOut:
		return Forbid(t, ReasonTimedOut, why+", and nobody answered in time", retry)
	case approval.Crowded:
		return OverLimit(t, "too many connections are waiting for approval", retry)
	}
	return Forbid(t, ReasonPending, why+", and waits for approval", retry+"; or "+remedy)
}

// OverLimit refuses something for being one too many.
func OverLimit(t allowlist.Target, why, remedy string) *Refusal {
	return &Refusal{Target: t, Status: http.StatusTooManyRequests, Reason: ReasonLimit, Why: why, Remedy: remedy, kind: "connection_limit_reached"}
}

func timedOut(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout() || errors.Is(err, context.DeadlineExceeded)
}

func unresolved(t allowlist.Target, err error) *Refusal {
	r := trouble("dns_error", "dns_error", "looking up its address failed: "+err.Error())
	if timedOut(err) {
		r = trouble("dns_timeout", "dns_timeout", "the DNS servers did not answer")
		r.Status = http.StatusGatewayTimeout
	}
	r.Target = t
	return r
}

func unreachable(t allowlist.Target, addr netip.Addr, err error) *Refusal {
	r := trouble("unreachable", "destination_unavailable", "it is unreachable")
	switch {
	case timedOut(err):
		r = trouble("connection_timeout", "connection_timeout", "it did not answer")
		r.Status = http.StatusGatewayTimeout
	case errors.Is(err, syscall.ECONNREFUSED):
		r = trouble("connection_refused", "connection_refused", "it refused the connection")
	}
	r.Target, r.Addr = t, addr
	return r
}

// ParentFailed describes trouble with the upstream proxy.
func ParentFailed(t allowlist.Target, err error) *Refusal {
	r := trouble("upstream_proxy", "destination_unavailable", "the upstream proxy failed: "+err.Error())
	if r.Target = t; timedOut(err) {
		r.Status = http.StatusGatewayTimeout
	}
	return r
}

// BadCertificate describes an origin that failed verification.
func BadCertificate(err error) *Refusal {
	return trouble("tls_certificate_error", "tls_certificate_error", err.Error())
}
