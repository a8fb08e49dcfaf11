package egress_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/egress/sniff"
	webserver "sallyport/internal/egress/web"
	"sallyport/internal/proxyconf"
)

func TestConnectionLimit(t *testing.T) {
	each(t, everyWay, allowed+", limits: {connections: 1}", func(r *rig) {
		r.web(et.Hello)
		first := r.get(web)
		first.WantReply(200, "hello")
		r.next()
		r.get(web).WantReply(429, "limits.connections")
		if rec := r.wantRecord("deny limit"); rec.Host != host {
			r.Errorf("recorded %+v", rec)
		}
		for range 100 { // more than can be told why, and all silent
			if c, err := net.Dial("tcp", r.explicit.String()); err == nil { // a reset can overtake the dial
				defer c.Close()
			}
		}
		for range 100 {
			r.wantRecord("deny limit")
		}
		first.HalfClose().WantEnd("")
		r.get(web).WantReply(200, "hello")
	})
}

func TestConnectionRateLimit(t *testing.T) {
	each(t, everyWay, allowed+", limits: {connection_rate: 1}", func(r *rig) {
		r.web(et.Hello)
		served := 0
		for ; served < 100 && r.get(web).Reply().StatusCode == http.StatusOK; served++ {
			r.wantRecord("allow allow_rule")
		}
		if r.wantRecord("deny limit"); served < proxyconf.BurstSeconds {
			r.Errorf("only %d were served", served)
		}
	})
}

func TestDNSRateLimit(t *testing.T) {
	r := newRig(t)
	r.apply(allowed + ", limits: {dns_rate: 1}")
	served := 0
	for served < 100 && r.lookUp("udp", host, dns.TypeA).Rcode == dns.RcodeSuccess {
		served++
	}
	if r.wantRecord("deny limit"); served < proxyconf.BurstSeconds {
		t.Errorf("only %d were answered", served)
	}
}

func TestHeadSizeLimits(t *testing.T) {
	pad := func(size int) string { return "Pad: " + strings.Repeat("x", size) }
	each(t, everyWay, allowed, func(r *rig) {
		r.web(et.Hello)
		r.open(web).Request("GET /", host, pad(webserver.MaxHeader-1024)).WantReply(200, "hello")
		r.next()
		r.open(web).Request("GET /", host, pad(2*webserver.MaxHeader)).WantReply(431, "")
		r.wantRecord("deny bad_request")
		r.scripted("HTTP/1.1 200 OK\r\n" + pad(3*webserver.MaxHeader) + "\r\n\r\n")
		r.get(web).WantReply(502, "")
	})
}

func TestHelloSizeLimit(t *testing.T) {
	each(t, tunnels, allowed, func(r *rig) {
		o := r.raw(et.Echo)
		for _, target := range []string{secure, odd} {
			r.open(target).Ready().Send(et.BuildHello(1, et.Extension(21, sniff.MaxOpening/2), et.SNI(host))).WantEnd(accessDenied)
			r.wantRecord("deny limit")
		}
		r.wantUnseen(o, "\x16")
	})
}

func TestHandshakeTimeLimit(t *testing.T) {
	each(t, tunnels, allowed, func(r *rig) {
		o := r.raw(et.Echo)
		for _, target := range []string{secure, odd} {
			r.open(target).Ready().Send(et.ClientHello(host)[:50]).WantEnd(accessDenied)
			r.wantRecord("deny limit")
		}
		r.open(secure).WantReset()
		r.wantRecord("allow allow_rule client_silent")
		_, _ = io.ReadAll(r.open(web).Send("GET / HTTP/1.1\r\nHost: allowed.test\r\n"))
		r.wantRecord("deny bad_request")
		if o.AwaitIdle(r); o.Received() != "" {
			r.Errorf("%q was forwarded", o.Received())
		}
	}, handshake(300*time.Millisecond))
}

func TestHeldConnectionLimit(t *testing.T) {
	const most = 256
	each(t, []way{connect}, asking, func(r *rig) {
		r.Gate.Board.SetHold(time.Minute)
		for range most {
			r.open(secure)
		}
		r.awaitHeld(most)
		r.open(secure).WantReply(429, "waiting for approval")
		r.wantRecord("deny limit")
	})
}
