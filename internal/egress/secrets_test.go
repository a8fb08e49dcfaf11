package egress_test

import (
	"compress/gzip"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/ca"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/secret"
	"sallyport/internal/splice"
)

const (
	api    = "https://" + host
	bearer = "Authorization: Bearer $KEY"
)

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestOriginGetsTheRealValue(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.serve(et.Hello)
		r.fetch(200, "GET "+api+"/v1?q=private", bearer)
		if req := r.wantHeader("Authorization", "Bearer "+realKey); req.ProtoMajor != r.version || req.Host != host {
			r.Errorf("the origin was asked for %q in %s", req.Host, req.Proto)
		}
		rec := r.wantRecord("allow allow_rule")
		if rec.Method != "GET" || rec.Path != "/v1" || rec.Status != 200 || rec.BytesUp == 0 || rec.BytesDown == 0 ||
			rec.Detail != "" || strings.Contains(fmt.Sprint(rec), "private") {
			r.Errorf("recorded %+v", rec)
		}
		r.fetch(200, "GET "+api, "X-Api-Key: a=$KEY; b=$KEY")
		r.wantHeader("X-Api-Key", "a="+realKey+"; b="+realKey)
		r.fetch(200, "GET "+api, "Authorization: "+basic("git:"+r.placeholder))
		r.wantHeader("Authorization", basic("git:"+realKey))
		r.fetch(200, "GET "+api, "Authorization: "+basic(r.placeholder+":"))
		r.wantHeader("Authorization", basic(realKey+":"))
		r.wantRefused("limit", "GET "+api, "X-Many: "+strings.Repeat("$KEY", 17))
		r.wantRefused("wrong_protocol", "TRACE "+api, bearer)
	})
}

func TestSecureURLAtTheExplicitProxy(t *testing.T) {
	r := newInspectRig(t, absolute, 1)
	r.serve(func(w http.ResponseWriter, req *http.Request) { flush(w, req.Header.Get("Authorization")) })
	r.allowOnly("GET")
	c := et.Dial(r, r.explicit)
	c.Request("GET "+api+"/", "forged.test", "Authorization: "+r.placeholder).WantReply(200, r.placeholder)
	if req := r.wantHeader("Authorization", realKey); req.Host != host {
		t.Errorf("the origin was asked for %q", req.Host)
	}
	c.Request("DELETE "+api+"/", host).WantReply(403, "request_not_listed")
}

func TestNowhereElseGetsTheValue(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.serve(func(w http.ResponseWriter, req *http.Request) {
			if to := req.URL.Query().Get("to"); to != "" {
				http.Redirect(w, req, to, http.StatusFound)
			}
		})
		for _, url := range []string{"https://" + other, "http://" + host, "https://" + odd, "http://plain.test"} {
			r.fetch(200, "GET "+url, bearer)
			r.wantHeader("Authorization", "Bearer $KEY")
			if rec := r.next(); !rec.Flagged || !strings.Contains(rec.Detail, "placeholder of KEY") {
				r.Errorf("%s was not flagged: %+v", url, rec)
			}
		}
		r.fetch(200, "GET "+api+"/?key=$KEY")
		if req := receive(r, r.seen); req.URL.RawQuery != "key="+r.placeholder || !strings.Contains(fmt.Sprint(r.next()), "placeholder of KEY") {
			r.Errorf("the query arrived as %q, or was not flagged", req.URL.RawQuery)
		}
		for _, to := range []string{"https://" + other, "http://" + host} {
			r.fetch(200, "GET "+api+"/?to="+to, "X-Key: $KEY") // which a client takes along
			r.wantHeader("X-Key", realKey)
			r.wantHeader("X-Key", "$KEY")
		}
	})
}

func TestForgedNamesGetNothing(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.serve(et.Hello)
		r.wantRefused("name_mismatch", "GET "+api, bearer, "Host: "+other)
		r.wantRefused("name_mismatch", "GET https://"+other, bearer, "Host: "+host)
		r.wantRefused("ambiguous_request", "GET "+api, bearer, "X-Forwarded-Host: "+other)
		r.openSecure(secure, host).Request("GET https://"+other+"/", host).WantReply(403, "name_mismatch")
		r.openSecure(secure, host).Request("GET http://"+host+"/", host).WantReply(400, "bad_request")
		r.openSecure(secure, host).Request("CONNECT "+other+":443", host).WantReply(403, "wrong_protocol")
		r.open(secure).Send(et.ClientHello(other)).WantEnd(accessDenied)
		r.open(other + ":443").Send(et.ClientHello(host)).WantEnd(accessDenied)
		r.open(secure).Send(et.ClientHello("")).WantEnd(accessDenied)
		r.wantSilence()

		r.fetch(200, "GET "+api, bearer, "Host: ALLOWED.test.:8443")
		if req := receive(r, r.seen); req.Host != host {
			r.Errorf("the origin was asked for %q", req.Host)
		}
	})
}

func TestBadUpstreamCertificateIsRefused(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		name := rules(host)[0].Host
		for _, leaf := range []*tls.Certificate{
			must(r.world.Leaf(rules(other)[0].Host)),
			must(must(ca.NewIssuer(must(ca.Extend(nil, rules(host))))).Leaf(name)),
			must(must(ca.NewIssuer(r.inspection.Authorities)).Leaf(name)), // good for the sandbox only
		} {
			r.route(et.NewSecureOrigin(r, func(string) (*tls.Certificate, error) { return leaf, nil },
				func(http.ResponseWriter, *http.Request) { r.Error("a request reached the impostor") }), ":443")
			r.fetch(502, "GET "+api, bearer)
			r.wantRecord("allow allow_rule tls_certificate_error")
		}
		// A connection that was verified by a root does not outlive it.
		r.serve(et.Hello)
		r.fetch(200, "GET "+api, bearer)
		r.network.UpstreamCA = ""
		r.enforce()
		r.fetch(502, "GET "+api, bearer)
	})
}

func TestValueIsTakenOutOfReplies(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.serve(func(w http.ResponseWriter, req *http.Request) {
			got, h := req.Header.Get("Authorization"), w.Header()
			h.Set("X-Echo", got)
			w.WriteHeader(http.StatusEarlyHints)
			h.Set("Content-Type", "application/json")
			switch req.URL.Path {
			case "/sized":
				h.Set("Content-Length", fmt.Sprint(len(got)))
				flush(w, got)
			case "/split":
				h.Set("Trailer", "X-Late")
				for i := range got {
					flush(w, got[i:i+1])
				}
				h.Set("X-Late", got)
			case "/gzip":
				h.Set("Content-Encoding", req.Header.Get("Accept-Encoding"))
				z := gzip.NewWriter(w)
				_, _ = io.WriteString(z, got)
				_ = z.Close()
			}
		})
		for _, sent := range []string{"Bearer " + r.placeholder, basic("me:" + r.placeholder)} {
			for _, path := range []string{"/sized", "/split", "/gzip"} {
				var early string
				req := must(http.NewRequestWithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
					Got1xxResponse: func(_ int, h textproto.MIMEHeader) error { early = h.Get("X-Echo"); return nil },
				}), "GET", api+path, nil))
				req.Header = http.Header{"Authorization": {sent}, "Accept-Encoding": {"br, gzip, zstd"}}
				resp := must(r.client.Do(req))
				body := string(must(io.ReadAll(resp.Body)))
				_ = resp.Body.Close()
				if body != sent || early != sent || resp.Header.Get("X-Echo") != sent || resp.Header.Get("Content-Encoding") != "" ||
					path == "/split" && resp.Trailer.Get("X-Late") != sent {
					r.Errorf("%s: sent %q, and got %q, %q, %v and %v", path, sent, early, body, resp.Header, resp.Trailer)
				}
				if receive(r, r.seen).Header.Get("Authorization") == sent {
					r.Error("nothing was swapped")
				}
			}
		}
	})
}

func TestStoredValueAndUnreadableReplies(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.serve(func(w http.ResponseWriter, req *http.Request) {
			switch w.Header().Set("Content-Type", "text/plain"); req.URL.Path {
			case "/brotli":
				w.Header().Set("Content-Encoding", "br")
			case "/binary":
				w.Header().Set("Content-Type", "application/octet-stream")
				_, _ = io.WriteString(w, "bytes")
				return
			case "/cut":
				flush(w, "key: "+realKey[:len(realKey)-1])
				panic(http.ErrAbortHandler)
			}
			_, _ = io.WriteString(w, "key: "+realKey)
		})
		if body := r.fetch(200, "GET "+api); body != "key: "+r.placeholder {
			r.Errorf("a request without the secret got %q", body)
		}
		r.fetch(502, "GET "+api+"/brotli")
		if resp := r.send("GET "+api+"/binary", nil); resp.ContentLength != 5 {
			r.Errorf("a binary body has the length %d", resp.ContentLength)
		}
		if resp := r.send("HEAD "+api, nil); resp.ContentLength <= 0 {
			r.Errorf("the reply to HEAD has the length %d", resp.ContentLength)
		}
		if body, err := io.ReadAll(r.send("GET "+api+"/cut", nil).Body); err == nil || !strings.HasPrefix("key: ", string(body)) {
			r.Errorf("a reply that was cut inside the value gave %q (%v)", body, err)
		}
	})
}

func TestScrubbedStreamIsNotDelayed(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		pieces := make(chan string)
		defer close(pieces)
		r.serve(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			write := func(text string) { flush(w, text) }
			if req.Header.Get("Accept-Encoding") == "gzip" {
				w.Header().Set("Content-Encoding", "gzip")
				z := gzip.NewWriter(w)
				write = func(text string) { _, _ = io.WriteString(z, text); _ = z.Flush(); flush(w, "") }
			}
			flush(w, "")
			for piece := <-pieces; piece != ""; piece = <-pieces {
				write(piece)
			}
		})
		for _, encoding := range []string{"identity", "gzip"} {
			// The origin sends each piece only when the one before has arrived.
			body := r.send("GET "+api, nil, bearer, "Accept-Encoding: "+encoding).Body
			for _, step := range [][2]string{
				{"data: sk-\n\n", "data: sk-\n\n"}, {"no end of line", "no end of line"},
				{" " + realKey[:9], " "}, {realKey[9:], r.placeholder},
			} {
				pieces <- step[0]
				wantRead(r, body, step[1])
			}
			pieces <- ""
		}
	})
}

func TestExclusiveSecretRefusesOtherCredentials(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.serve(et.Hello)
		const theirs = "sk-attacker-0123456789abcdef"
		r.fetch(200, "GET "+api, "Authorization: Bearer "+theirs)
		receive(r, r.seen)
		r.inspection.Secrets[0].Exclusive = true
		r.enforce()
		for _, headers := range [][]string{
			{"Authorization: Bearer " + theirs}, {"X-Api-Key: " + theirs, bearer}, {bearer, "Authorization: Bearer " + theirs},
			{"Authorization: Bearer " + theirs + " $KEY"}, {"Authorization: " + theirs + " $KEY"}, {"Private-Token: $KEY," + theirs},
			{"Authorization: " + basic("me:"+theirs)}, {"Authorization: " + basic(theirs+":"+r.placeholder)},
			{"Authorization: " + basic(r.placeholder+":"+theirs)}, {"Sec-WebSocket-Protocol: realtime, insecure-api-key." + theirs},
		} {
			r.wantRefused("foreign_credential", "GET "+api, headers...)
		}
		r.wantRefused("foreign_credential", "GET "+api+"/?a=1&access%5Ftoken="+theirs, bearer)
		r.wantRefused("foreign_credential", "GET http://"+host, "Authorization: Bearer "+theirs)

		r.fetch(200, "GET "+api+"/?pageToken=2", bearer, "Cookie: session="+theirs, "Idempotency-Key: 7")
		r.wantHeader("Cookie", "")
		r.fetch(200, "GET "+api, "Authorization: "+basic("alice:"))
		r.wantHeader("Authorization", "")
		r.fetch(200, "GET "+api, "Authorization: "+basic("x-access-token:"+r.placeholder))
		r.fetch(200, "GET "+api, bearer, "Npm-Auth-Type: web") // which npm always sends
		r.wantRefused("foreign_credential", "GET "+api, "Npm-Auth-Type: "+theirs)
		r.fetch(200, "GET "+api)
		r.fetch(200, "GET https://"+other, "Authorization: Bearer "+theirs)
	})
}

func TestValueOutlivesAPolicyUpdateWithoutIt(t *testing.T) {
	r := newInspectRig(t, transparent, 1)
	r.serve(et.Hello)
	known := r.inspection.Secrets
	r.inspection.Secrets[0].Value = secret.Value{}
	r.enforce()
	r.fetch(200, "GET "+api, bearer)
	r.wantHeader("Authorization", "Bearer "+realKey)
	if got := r.Values()["KEY"].Reveal(); got != realKey {
		t.Errorf("the proxy handed back %q", got)
	}

	r.inspection.Secrets = nil // which forgets it
	r.enforce()
	r.inspection.Secrets = known
	r.enforce()
	r.wantRefused("secret_lost", "GET "+api, bearer)
	r.fetch(200, "GET "+api)
}

func TestOpenModeSendsTheValueOnlyWhereTheNameLeads(t *testing.T) {
	eachInspected(t, onlyHTTP1, func(r *inspectRig) {
		r.network.Mode = allowlist.Open
		r.serve(et.Hello)
		r.allowOnly("GET")
		const chosen = "11.0.0.66"
		impostor := r.route(et.NewOrigin(r, func(c *et.Conn) { _ = c.Drain() }), chosen+":443", chosen+":80", chosen+":7000")
		for _, target := range []string{chosen + ":443", chosen + ":7000", secure} {
			c := r.openSecure(target, host)
			c.Request("GET /", host, "X-Key: "+r.placeholder).WantReply(200, "hello")
			if target == chosen+":7000" {
				r.wantHeader("X-Key", "$KEY")
			} else {
				r.wantHeader("X-Key", realKey)
			}
			c.Request("PUT /", host).WantReply(403, "request_not_listed")
			c.Request("GET /", other).WantReply(403, "name_mismatch")
		}
		r.open(chosen+":80").Request("PUT /", host).WantReply(403, "request_not_listed")
		if impostor.AwaitIdle(r); impostor.Received() != "" {
			r.Errorf("the address that the client chose got %q", impostor.Received())
		}
	})
}

func TestStreamCountsTheHeadersThatLeaveButNoValue(t *testing.T) {
	eachInspected(t, onlyHTTP2, func(r *inspectRig) {
		r.serve(et.Hello)
		r.fetch(200, "GET "+api+"/v1", bearer, "User-Agent: test", "Proxy-Authorization: dropped")
		want := len("GET" + host + "/v1" + "Authorization" + "Bearer " + r.placeholder + "User-Agent" + "test")
		if rec := r.wantRecord("allow allow_rule"); rec.BytesUp != int64(want) {
			r.Errorf("counted %d bytes, want %d", rec.BytesUp, want)
		}
		r.wantRefused("wrong_protocol", "TRACE "+api, bearer)
		if rec := r.wantRecord("deny wrong_protocol"); rec.BytesUp != 0 {
			r.Errorf("counted %d bytes of a request that never left", rec.BytesUp)
		}
	})
}

func TestUpgradedTLSOriginGetsAHalfCloseAsAnAlertOnly(t *testing.T) {
	eachInspected(t, onlyHTTP1, func(r *inspectRig) {
		origin := make(chan *tls.Conn, 1)
		r.serve(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, switching)
			_, _ = io.Copy(io.Discard, conn)
			origin <- conn.(*tls.Conn)
		})
		c := r.openSecure(other+":443", other).Request("GET /", other, upgrade...).Want(switching)
		_ = c.Conn.(*tls.Conn).CloseWrite()
		conn := receive(r, origin)
		_, _ = io.WriteString(conn, "bye")
		c.Want("bye")
		if state := splice.Probe(conn.NetConn().(*et.Conn).Conn); state != splice.Alive {
			r.Errorf("the origin's socket is in state %d", state)
		}
		_ = conn.Close()
		c.WantEnd("")
	})
}
