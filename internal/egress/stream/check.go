package stream

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/sniff"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

// Fatal TLS alerts, as whole records.
const (
	alertAccessDenied  = "\x15\x03\x03\x00\x02\x02\x31"
	alertInternalError = "\x15\x03\x03\x00\x02\x02\x50"
)

// strict reports whether the port admits only protocols that carry the name.
func (ss *session) strict() bool {
	return ss.named && (ss.flow.Target.Port == 80 || ss.flow.Target.Port == 443)
}

// check judges a settled opening.
func (ss *session) check() error {
	in, t := ss.in.Result, ss.flow.Target
	ss.flow.Note(func(r *record.Record) { r.Protocol = string(in.Protocol) })
	if !ss.named {
		if claimed, err := allowlist.ParseTarget(in.Name, t.Port); err == nil && !claimed.Host.IsZero() {
			return ss.flow.Label(claimed.Host)
		}
		return nil
	}
	if err := CheckPort(t, in.Protocol); err != nil {
		return err
	}
	switch {
	case in.Protocol == sniff.HTTP && ss.in.shortened:
		return tooLong(t)
	case in.Malformed:
		return gate.Forbid(t, gate.ReasonProtocol, "its TLS hello is malformed", "")
	case in.Protocol == sniff.TLS:
		return gate.CheckName(t, "SNI", in.Name)
	}
	return nil
}

// CheckPort refuses a protocol that would hide the name on a web port.
func CheckPort(t allowlist.Target, p sniff.Protocol) error {
	switch {
	case t.Port == 443 && p != sniff.TLS && p != sniff.SSH:
		return gate.Forbid(t, gate.ReasonProtocol, "port 443 carries only TLS or SSH", "use https, or another port")
	case t.Port == 80 && p != sniff.HTTP && p != sniff.H2C:
		return gate.Forbid(t, gate.ReasonProtocol, "port 80 carries only HTTP", "use http, or another port")
	}
	return nil
}

// incomplete says why an opening never settled.
func (ss *session) incomplete() error {
	t := ss.flow.Target
	switch in := &ss.in; {
	case errors.Is(in.err, errTooLong):
		return tooLong(t)
	case errors.Is(in.err, net.ErrClosed): // by the relay, when the server failed
		return in.err
	case in.err != nil:
		return gate.ErrClientGone
	case len(in.buf) == 0:
		return gate.ErrClientSilent
	}
	return gate.Forbid(t, gate.ReasonLimit, fmt.Sprintf("it did not name a host within %v", ss.in.timeout), "")
}

func tooLong(t allowlist.Target) error {
	return gate.Forbid(t, gate.ReasonLimit, fmt.Sprintf("it sent %d KiB without naming a host", sniff.MaxOpening>>10), "")
}

// refuse ends the session with err, which it explains in the client's own
// protocol if that has a way to.
func (ss *session) refuse(err error) {
	refusal := ss.flow.Explain(err)
	if len(ss.in.buf) == 0 {
		ss.in.await(otherPatience)
	}
	var reply string
	if ss.in.Certainty >= sniff.Partial {
		ss.flow.Note(func(r *record.Record) { r.Protocol = string(ss.in.Protocol) })
		reply = replyTo(ss.in.Protocol, refusal)
	}
	ss.flow.End(refusal)
	if reply == "" || ss.flow.Bytes.Down.Load() > 0 {
		splice.Reset(ss.client)
		return
	}
	// Closing with bytes unread would send a reset that can overtake the reply.
	_ = ss.client.SetDeadline(time.Now().Add(time.Second))
	if _, err := io.WriteString(ss.client, reply); err == nil && ss.client.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, ss.client, 1<<20)
	}
	splice.Close(ss.client)
}

func replyTo(p sniff.Protocol, r *gate.Refusal) string {
	switch {
	case p == sniff.TLS && r.Status == http.StatusForbidden:
		return alertAccessDenied
	case p == sniff.TLS:
		return alertInternalError
	case p == sniff.HTTP:
		header, body := r.Reply()
		var b strings.Builder
		fmt.Fprintf(&b, "HTTP/1.1 %d %s\r\nConnection: close\r\n", r.Status, http.StatusText(r.Status))
		_ = header.Write(&b)
		return b.String() + "\r\n" + body
	}
	return ""
}
