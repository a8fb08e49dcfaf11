package egress_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	et "sallyport/internal/egress/egresstest"
)

const (
	parentAddr  = "10.0.0.9:3128"
	viaParent   = `, upstream_proxy: "http://me:p%40ss@10.0.0.9:3128"`
	credentials = "Proxy-Authorization: Basic bWU6cEBzcw==\r\n"
)

// parent starts a proxy that plays the origin too, and reports each head that it is sent.
func (r *rig) parent(config *tls.Config) chan string {
	heads := make(chan string, 16)
	r.route(et.NewOrigin(r, func(raw *et.Conn) {
		var c net.Conn = raw
		if config != nil {
			c = tls.Server(c, config)
		}
		for head := et.ReadHead(c); head != ""; head = et.ReadHead(c) {
			heads <- head
			switch {
			case !strings.HasPrefix(head, "GET /") && !strings.Contains(head, credentials):
				fmt.Fprint(c, "HTTP/1.1 407 No\r\nProxy-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")
			case strings.HasPrefix(head, "CONNECT "+secure):
				fmt.Fprint(c, "HTTP/1.0 200 OK\r\n\r\nfirst")
				_, _ = io.Copy(c, c)
			case strings.HasPrefix(head, "CONNECT"):
				fmt.Fprint(c, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n")
			case strings.Contains(head, "Upgrade"):
				fmt.Fprint(c, switching)
			default:
				fmt.Fprint(c, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nparent")
			}
		}
	}), parentAddr)
	return heads
}

// wantHead skips to the head that starts with line.
func (r *rig) wantHead(heads chan string, line string) (head string) {
	r.Helper()
	for !strings.HasPrefix(head, line) {
		if head = receive(r, heads); strings.Contains(head, "denied") {
			r.Errorf("the parent saw %q", head)
		}
	}
	return head
}

func TestEveryPathGoesThroughTheParent(t *testing.T) {
	config, roots := selfSigned(), filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: config.Certificates[0].Certificate[0]}), 0o600); err != nil {
		t.Fatal(err)
	}
	overTLS := fmt.Sprintf(`, upstream_proxy: "https://me:p%%40ss@example.com:3128", upstream_ca: %q`, roots)
	for setting, config := range map[string]*tls.Config{viaParent: nil, overTLS: config} {
		each(t, everyWay, allowed+setting, func(r *rig) {
			r.upstream.Set("example.com", "10.0.0.9")
			heads := r.parent(config)
			r.wantDenied(r.get("denied.test:80"), "not_listed")
			r.wantSilence()

			r.open(web).Request("GET //a%2F?q", host+":25", "Proxy-Authorization: denied").WantReply(200, "parent")
			r.wantHead(heads, "GET http://allowed.test//a%2F?q HTTP/1.1")
			r.get(odd).WantReply(200, "parent")
			r.wantHead(heads, "GET http://allowed.test:7000/ HTTP/1.1")
			r.open(web).Request("GET /socket", host, upgrade...).Want(switching)
			if head := r.wantHead(heads, "GET /socket"); strings.Contains(head, "Proxy-") {
				r.Errorf("the origin got %q", head)
			}
			if hello := et.ClientHello(host); r.way != absolute {
				r.open(secure).Send(hello).HalfClose().WantEnd("first" + hello)
			}
			if r.wantDialled(parentAddr); strings.Contains(strings.Join(r.upstream.Asked(), " "), host) {
				r.Error("the name was resolved here")
			}
		})
	}
}

func TestFailedParentIsNeverBypassed(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		r.web(et.Hello)
		r.upstream.Set("example.com", "10.0.0.9")
		for _, c := range []struct {
			url, why string
			config   *tls.Config
		}{
			{"http://10.0.0.9:1", "refused", nil},
			{"http://me:secret@10.0.0.9:3128", "check the credentials", nil},
			{"https://example.com:3128", "certificate", selfSigned()},
		} {
			r.parent(c.config)
			r.apply(fmt.Sprintf("%s, upstream_proxy: %q", allowed, c.url))
			for _, target := range []string{web, odd} {
				resp := r.get(target).WantReply(502, c.why)
				if rec := r.wantRecord("allow allow_rule upstream_proxy"); strings.Contains(rec.Detail, "secret") || resp.Header["Proxy-Authenticate"] != nil {
					r.Errorf("recorded %+v, replied %v", rec, resp.Header)
				}
			}
		}
		r.wantDialled("10.0.0.9:1", parentAddr)
	})
}

func TestExceptionsAreDialledAndChecked(t *testing.T) {
	each(t, everyWay, allowed+viaParent+", upstream_proxy_except: [allowed.test]", func(r *rig) {
		o := r.web(et.Hello)
		r.get(odd).WantReply(200, "hello")
		r.upstream.Set(host, "10.0.0.1")
		r.get(odd).WantReply(403, "private_address")
		if r.wantDialled(public + ":7000"); strings.Contains(o.Received(), "Proxy-") {
			r.Errorf("the origin got %q", o.Received())
		}
	})
}

func TestNoNameLeadsAroundTheParent(t *testing.T) {
	each(t, []way{transparent}, "mode: open"+viaParent, func(r *rig) {
		r.open(public + ":443").Send(et.ClientHello("host.docker.internal"))
		r.wantRecord("allow open_mode upstream_proxy")
		r.wantDialled(parentAddr)
	})
}

func TestParentRemovedDuringAHoldKeepsItsCredentials(t *testing.T) {
	each(t, everyWay, asking+viaParent, func(r *rig) {
		o := r.web(et.Hello)
		r.Gate.Board.SetHold(time.Minute)
		c := r.get(web)
		r.awaitHeld(1)
		r.apply(allowed)
		if c.WantReply(200, "hello"); strings.Contains(o.Received(), "Proxy-") {
			r.Errorf("the origin got %q", o.Received())
		}
	})
}
