package stream

import (
	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/sniff"
)

// inspected reports whether the connection is for an inspected host, as far as its
// opening has shown.
func (ss *session) inspected() bool {
	_, inspected := ss.flow.Inspected()
	return inspected
}

// intercept ends a session with an inspected host: it hands TLS and HTTP/1 on to be
// read request by request, and refuses the rest. Nothing is dialled for it.
//
// Where the target is an address or its name need not hold, the connection becomes
// one for the inspected name. That name is then judged and resolved like any other,
// so what the client says cannot steer a secret to an address of its choice.
func (ss *session) intercept() {
	f, in := ss.flow, &ss.in
	t, _ := f.Inspected()
	if f.Peek() == allowlist.Deny {
		ss.refuse(f.Unasked(gate.Uninspectable(t)))
		return
	}
	if !in.expired {
		in.awaitSettled()
	}
	if in.Certainty != sniff.Settled {
		if web := t.Port == 80 || t.Port == 443; web || in.err != nil {
			ss.refuse(f.Unasked(ss.incomplete()))
		} else { // the client waits for the server to speak
			ss.refuse(gate.Uninspectable(t))
		}
		return
	}
	secure := in.Protocol == sniff.TLS
	err := CheckPort(t, in.Protocol)
	switch {
	case err != nil:
	case !secure && in.Protocol != sniff.HTTP || in.Malformed:
		err = gate.Uninspectable(t)
	case secure:
		if err = gate.CheckName(t, "SNI", in.Name); err == nil {
			err = f.Admit(ss.gone) // a host that is not allowed is refused like any other, with an alert
		}
	}
	if err != nil {
		ss.refuse(err)
		return
	}
	h := Handoff{Client: ss.client, Early: in.buf, Target: t, Once: f.AllowedOnce() && t == f.Target}
	if secure {
		if h.Certificate, err = ss.server.Leaf(t.Host); err != nil {
			ss.refuse(gate.Forbid(t, allowlist.ReasonUninspectable, err.Error(), "create the sandbox again"))
			return
		}
	}
	f.Drop()
	ss.server.HTTP(h)
}
