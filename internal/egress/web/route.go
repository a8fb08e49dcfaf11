package web

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/sniff"
	"sallyport/internal/egress/stream"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	ss := r.Context().Value(sessionKey{}).(*session)
	var head []byte
	if !ss.multiplexed {
		head = ss.head.stop()
		ss.served, ss.unserved = true, false
	}

	target, err := ss.targetOf(r)
	if r.Method == http.MethodConnect && err == nil {
		s.connect(w, ss, target)
		return
	}
	f := s.gate.Begin(record.Request, target)
	f.Note(func(rec *record.Record) {
		rec.Protocol, rec.Method, rec.Path = string(sniff.HTTP), r.Method, rawPath(r)
		if ss.tls != nil {
			rec.Protocol = "https"
		}
	})
	if err == nil && f.NameMustHold() {
		err = stream.CheckPort(target, ss.protocolOf(r))
	}
	if err != nil {
		refuse(w, f, err)
		return
	}
	if ss.once.Load() {
		f.InheritOnce()
	}
	x := &exchange{session: ss, flow: f, w: w, client: r.Context(), head: head, path: rawPath(r)}
	if r = r.WithContext(context.WithValue(f.Context(), exchangeKey{}, x)); ss.multiplexed {
		x.serveStream(r)
	} else {
		x.serve(r)
	}
}

// targetOf returns where r wants to go, as far as that can be told even if it is refused.
func (ss *session) targetOf(r *http.Request) (allowlist.Target, error) {
	if ss.pinned {
		scheme := "http"
		if ss.tls != nil {
			scheme = "https"
		}
		switch {
		case r.Method == http.MethodConnect:
			return ss.target, gate.Forbid(ss.target, gate.ReasonProtocol, "CONNECT would use the host as a proxy", "connect to the other host directly")
		case r.URL.Opaque != "" || r.URL.IsAbs() && (r.URL.Scheme != scheme || r.URL.Host == ""):
			return ss.target, gate.BadRequest("the request's target is not an "+scheme+" URL", "")
		case ss.multiplexed && (strings.Contains(r.RequestURI, " ") || !httpguts.ValidHeaderFieldName(r.Method)):
			// HTTP/2 can carry what would end a word in an HTTP/1 request line.
			return ss.target, gate.BadRequest("the request's method or target has a space in it", "escape it")
		case r.Host == "" && !r.ProtoAtLeast(1, 1):
			return ss.target, nil // the name is supplied when it is forwarded
		}
		return ss.target, gate.CheckName(ss.target, "Host", r.Host)
	}

	authority, port := r.Host, uint16(0) // net/http takes r.Host from an absolute URL
	switch {
	case r.Method == http.MethodConnect:
		authority = r.RequestURI
	case r.URL.Scheme == "http" && r.URL.Host != "":
		port = 80
	case r.URL.Scheme == "https" && r.URL.Host != "":
		port = 443
	default:
		return allowlist.Target{}, gate.BadRequest("this is a proxy, and the request has no http or https URL", "use it as a proxy, not as a server")
	}
	t, err := allowlist.ParseTarget(authority, port)
	if err != nil {
		return t, gate.BadName(err)
	}
	if over := ss.client.Over; over != nil {
		named := *over
		named.Target = t
		return t, &named
	}
	return t, nil
}

// protocolOf returns what the origin will be spoken to in. A few clients ask a
// proxy for an https URL instead of a tunnel.
func (ss *session) protocolOf(r *http.Request) sniff.Protocol {
	if ss.tls != nil || r.URL.Scheme == "https" {
		return sniff.TLS
	}
	return sniff.HTTP
}

// rawPath returns the path as the client spelled it, without the query.
func rawPath(r *http.Request) string {
	target, _, _ := strings.Cut(r.RequestURI, "?")
	switch {
	case r.Method == http.MethodConnect || r.URL.Opaque != "":
		return ""
	case !r.URL.IsAbs():
		return target
	}
	_, rest, _ := strings.Cut(target, "//")
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		return rest[i:]
	}
	return "/"
}

// outboundURL returns a URL that net/http writes as the client did. Its host only
// tells connections apart in the session's pool.
func outboundURL(r *http.Request, t allowlist.Target) *url.URL {
	u := &url.URL{Scheme: "http", Host: t.String(), RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery}
	if r.URL.Scheme == "https" {
		u.Scheme = "https"
	}
	if path := rawPath(r); strings.HasPrefix(path, "//") { // as Opaque it would be taken for an authority
		u.Path, u.RawPath = r.URL.Path, path
	} else {
		u.Opaque = path
	}
	return u
}

// parentURL returns direct, whose raw path is path, as a parent proxy is asked for
// it. The parent dials what this names, so it is the target that was judged and
// never the Host header, whose port may differ.
func parentURL(direct *url.URL, path string) *url.URL {
	return &url.URL{
		Scheme: "http", Host: "parent:0", RawQuery: direct.RawQuery, ForceQuery: direct.ForceQuery,
		Opaque: "//" + strings.TrimSuffix(direct.Host, ":80") + strings.TrimPrefix(path, "*"),
	}
}

// connect answers a CONNECT only after the dial, so that the reply can say what went wrong.
// An inspected host is dialled by each request, which can say so itself.
func (s *Server) connect(w http.ResponseWriter, ss *session, t allowlist.Target) {
	f := s.gate.Begin(record.Connection, t)
	var link gate.Link
	err := f.Admit(func() bool { return splice.Probe(ss.client) != splice.Alive })
	if _, inspected := f.Inspected(); err == nil && !inspected {
		link, err = f.Dial()
	}
	if err != nil {
		refuse(w, f, err)
		return
	}
	early, err := ss.hijack(w)
	if err == nil {
		_, err = io.WriteString(ss.client, "HTTP/1.1 200 Connection established\r\n\r\n")
	}
	if err != nil {
		splice.Reset(ss.client)
		if link.Conn != nil {
			splice.Reset(link.Conn)
		}
		f.End(gate.ErrClientGone)
		return
	}
	go s.streams.Tunnel(ss.client, early, f, link) // lets go of net/http's buffers
}

// refuse ends f, and the connection: what follows a refused request may be the
// start of a tunnel, and must not be read as another.
func refuse(w http.ResponseWriter, f *gate.Flow, err error) {
	refusal := f.Explain(err)
	header, body := refusal.Reply()
	for key, values := range header {
		w.Header()[key] = values
	}
	w.Header().Set("Connection", "close")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(lingerTime))
	f.Note(func(r *record.Record) { r.Status = refusal.Status })
	f.End(refusal)
	w.WriteHeader(refusal.Status)
	_, _ = io.WriteString(w, body)
}
