package web

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// hopByHop headers describe one connection (RFC 9110, section 7.6.1).
var hopByHop = []string{"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization", "Te"}

func stripHopByHop(h http.Header) {
	for _, value := range h["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		delete(h, name)
	}
}

// upgradeTo returns the protocols that a request asks to switch to. HTTP/2 and
// TLS are left out: they would let the connection name other hosts unseen, and
// a client that offers them carries on without.
func upgradeTo(h http.Header) string {
	if !httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") {
		return ""
	}
	var kept []string
	for _, value := range h["Upgrade"] {
		for protocol := range strings.SplitSeq(value, ",") {
			protocol = strings.TrimSpace(protocol)
			lower := strings.ToLower(protocol)
			if lower != "" && !strings.Contains(lower, "h2") && !strings.Contains(lower, "http/") && !strings.Contains(lower, "tls/") {
				kept = append(kept, protocol)
			}
		}
	}
	return strings.Join(kept, ", ")
}

// outboundHeader returns what the origin is sent: the client's end-to-end headers
// and nothing of our own.
func outboundHeader(in http.Header, upgrade string) http.Header {
	h := in.Clone()
	stripHopByHop(h)
	delete(h, "Upgrade")
	if upgrade != "" {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{upgrade}
	}
	if httpguts.HeaderValuesContainsToken(in["Te"], "trailers") {
		h["Te"] = []string{"trailers"}
	}
	if _, ok := h["User-Agent"]; !ok {
		h["User-Agent"] = []string{""} // stops net/http from adding its own
	}
	return h
}

// prepareReplyHeader leaves a reply only the origin's end-to-end headers.
func prepareReplyHeader(h http.Header) {
	offered := h["Upgrade"] // a 426 says here what it wants
	stripHopByHop(h)
	if offered != nil {
		h["Upgrade"] = offered
	}
	for _, name := range []string{"Content-Type", "Date"} {
		if _, ok := h[name]; !ok {
			h[name] = nil // stops net/http from making one up
		}
	}
}
