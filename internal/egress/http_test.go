package egress_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	et "sallyport/internal/egress/egresstest"
)

const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

// scripted answers one request with reply, and reports its head.
func (r *rig) scripted(reply string) chan string {
	heads := make(chan string, 1)
	r.raw(func(c *et.Conn) {
		heads <- c.Head()
		c.Send(reply)
	})
	return heads
}

func TestEveryRequestOnAConnectionIsJudged(t *testing.T) {
	each(t, tunnels, allowed, func(r *rig) {
		o := r.web(et.Hello)
		for _, target := range []string{web, odd} {
			for second, reason := range map[string]string{
				"GET / HTTP/1.1\r\nHost: denied.test":                           "name_mismatch",
				"GET http://denied.test/ HTTP/1.1\r\nHost: allowed.test":        "name_mismatch",
				"GET http://ａllowed.test/denied HTTP/1.1\r\nHost: allowed.test": "name_mismatch",
				"GET /denied HTTP/1.1\r\nHost:":                                 "name_mismatch",
				"CONNECT denied.test:80 HTTP/1.1\r\nHost: allowed.test":         "wrong_protocol",
				"GET / HTTP/1.1\r\nHost: allowed.test\r\nHost: denied.test":     "bad_request",
				"GET http:/denied HTTP/1.1\r\nHost: allowed.test":               "bad_request",
			} {
				c := r.get(target)
				c.WantReply(200, "hello")
				r.wantRecord("allow allow_rule")
				if status := c.Send(second + "\r\n\r\n").Reply().StatusCode; status != 400 && status != 403 {
					r.Errorf("%q got %d", second, status)
				}
				_ = c.Close()
				r.wantRecord("deny " + reason)
			}
			c := r.get(target).Request("GET /", "denied.test") // pipelined
			c.WantReply(200, "hello")
			r.next()
			r.wantDenied(c, "name_mismatch")
			r.wantDenied(r.open(target).Request("GET /", "denied.test"), "name_mismatch")
		}
		r.wantUnseen(o, "denied")
	})
}

func TestAbsoluteURLDecidesTheHost(t *testing.T) {
	each(t, []way{absolute}, allowed, func(r *rig) {
		r.web(func(w http.ResponseWriter, req *http.Request) { fmt.Fprintf(w, "<%s>", req.Host) })
		c := r.open(web)
		c.Request("GET /", "denied.test").WantReply(200, "<allowed.test>")
		c.Prefix = "http://ａllowed.test"
		c.Request("GET /", host).WantReply(200, "<allowed.test>")
		c.Prefix = "http://allowed.test@denied.test"
		c.Request("GET /", host).WantReply(403, "not_listed")
		c.Prefix = ""
		c.Request("GET /", host).WantReply(400, "this is a proxy")
	})
}

func TestTargetsArriveAsSent(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		heads := r.scripted("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
		c := r.open(web)
		for _, target := range []string{
			"/a%2Fb%2f%7e", "/a/../b/./c//d", "//a//b", "//a%2Fb", "/?", "/a?b=%zz&&c=;d+e??", `/{a}|"b"^`, "/é?é", "/@scope%2fpkg;v=1", "/a#b",
		} {
			c.Request("GET "+target, host).WantReply(204, "")
			if got, want := receive(r, heads), "GET "+target+" HTTP/1.1\r\nHost: allowed.test\r\n\r\n"; got != want {
				r.Errorf("the origin got %q, want %q", got, want)
			}
		}
	})
}

func TestHeadersArriveAsSent(t *testing.T) {
	sent := []string{"Accept-Encoding: br", "Cookie: b", "Cookie: a", "Pragma: no-cache", "SOAPAction: x", "X-Empty: ", "x_lower: é"}
	answered := []string{"Content-Encoding: gzip", "Content-Length: 3", "ETag: x", "Pragma: no-cache", "Set-Cookie: b", "Set-Cookie: a"}
	hops := []string{"Connection: X-Hop", "X-Hop: 1", "keep-alive: timeout=5", "Proxy-Authorization: x", "Proxy-Authenticate: x"}
	each(t, everyWay, allowed, func(r *rig) {
		heads := make(chan string, 1)
		r.raw(func(c *et.Conn) {
			for head := c.Head(); head != ""; head = c.Head() {
				heads <- head
				c.Send("HTTP/1.1 200 OK\r\n" + strings.Join(slices.Concat(hops, answered), "\r\n") + "\r\n\r\nzip")
			}
		})
		c := r.open(web)
		for range 2 {
			c.Request("GET /", host, slices.Concat(hops, sent)...)
			if got, want := receive(r, heads), "GET / HTTP/1.1\r\nHost: allowed.test\r\n"+strings.Join(sent, "\r\n")+"\r\n\r\n"; got != want {
				r.Errorf("the origin got %q, want %q", got, want)
			}
			c.Want("HTTP/1.1 200 OK\r\n" + strings.Join(answered, "\r\n") + "\r\n\r\nzip")
		}
	})
}

func TestHeadAndOldClients(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		r.web(et.Hello)
		c := r.open(web)
		if head := c.Request("HEAD /", host).Head(); !strings.Contains(head, "Content-Length: 5\r\n") {
			r.Errorf("HEAD got %q", head)
		}
		c.Send("GET "+c.Prefix+"/ HTTP/1.0\r\n\r\n").WantReply(200, "hello")
		c.WantEnd("")
	})
}

func TestTrailersPassBothWays(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		r.web(func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			w.Header().Set("Trailer", "Sum")
			_, _ = w.Write(body)
			w.Header().Set("Sum", req.Trailer.Get("Sum"))
		})
		c := r.open(web).Request("POST /", host, "Transfer-Encoding: chunked", "Trailer: Sum").Send("2\r\nhi\r\n0\r\nSum: 7\r\n\r\n")
		if trailer := c.WantReply(200, "hi").Trailer; trailer.Get("Sum") != "7" {
			r.Errorf("the trailers are %v", trailer)
		}
	})
}

func TestEachPieceArrivesAtOnce(t *testing.T) {
	t.Parallel()
	for name, head := range map[string]string{
		"chunked": chunked, "sized": "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n", "until closed": "HTTP/1.1 200 OK\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			each(t, everyWay, allowed, func(r *rig) {
				r.raw(func(c *et.Conn) { // it answers each piece of an upload with the same
					c.Head()
					c.Send(head)
					et.Echo(c)
				})
				c := r.open(web).Request("POST /", host, "Transfer-Encoding: chunked")
				body := c.Reply().Body
				for _, silence := range []time.Duration{0, 600 * time.Millisecond} {
					time.Sleep(silence) // the second is longer than the time for a handshake
					c.Send("1\r\n!\r\n")
					for one := []byte{0}; one[0] != '!'; {
						if _, err := io.ReadFull(body, one); err != nil {
							r.Fatal(err)
						}
					}
				}
			}, handshake(500*time.Millisecond))
		})
	}
}

func TestBigBodiesStream(t *testing.T) {
	const size = 16 << 20
	want := digest(noise(size))
	each(t, everyWay, allowed, func(r *rig) {
		r.web(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Digest", digest(req.Body))
			_, _ = io.Copy(w, noise(size))
		})
		c := r.open(web).Request("PUT /", host, fmt.Sprint("Content-Length: ", size))
		_, _ = io.Copy(c, bulk{c, noise(size)})
		resp := c.Reply()
		if up, down := resp.Header.Get("Digest"), digest(bulk{c, resp.Body}); up != want || down != want {
			r.Errorf("up %s, down %s, want %s", up, down, want)
		}
	})
}

func TestCutReplyNeverLooksComplete(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		for _, version := range []string{"1.1", "1.0"} {
			for _, reply := range []string{chunked + "3\r\nabc\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", "HTTP/1.1 200 OK\r\n\r\nabc"} {
				r.raw(func(c *et.Conn) {
					c.Head()
					if c.Send(reply); strings.HasSuffix(reply, "OK\r\n\r\nabc") {
						c.Reset() // a close would complete it
					}
				})
				c := r.open(web)
				body, err := io.ReadAll(c.Send("GET " + c.Prefix + "/ HTTP/" + version + "\r\nHost: allowed.test\r\n\r\n").Reply().Body)
				if err == nil || string(body) != "abc" {
					r.Errorf("HTTP/%s read %q (%v) of %q", version, body, err, reply)
				}
				r.wantRecord("allow allow_rule connection_reset")
			}
		}
	})
}

func TestCutUploadNeverLooksComplete(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		started, ended := make(chan bool, 1), make(chan error, 1)
		r.web(func(_ http.ResponseWriter, req *http.Request) {
			started <- true
			_, err := io.ReadAll(req.Body)
			ended <- err
		})
		for _, framing := range []string{"Transfer-Encoding: chunked", "Content-Length: 99"} {
			c := r.open(web).Ready().Request("PUT /", host, framing).Send("3\r\nabc\r\n")
			receive(r, started)
			if _ = c.Close(); receive(r, ended) == nil {
				r.Errorf("with %s the origin got a whole body", framing)
			}
		}
	})
}

func TestClientMayHalfCloseAfterItsRequest(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		r.raw(func(c *et.Conn) {
			if c.Drain() == nil {
				c.Send("HTTP/1.1 200 OK\r\n\r\nheard the end")
			}
		})
		r.get(web).HalfClose().WantReply(200, "heard the end")
	})
}

func TestClientThatLeavesFreesTheOrigin(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		o := r.raw(func(c *et.Conn) { _ = c.Drain() })
		c := r.get(web)
		et.Eventually(r, "the request arrives", func() bool { return o.Received() != "" })
		c.Reset()
		o.AwaitIdle(r)
		r.wantRecord("allow allow_rule client_closed")
	})
}

func TestInterimReplies(t *testing.T) {
	const hints, proceed = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", "HTTP/1.1 100 Continue\r\n\r\n"
	const done = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	each(t, everyWay, allowed, func(r *rig) {
		put := func() *et.Client {
			return r.open(web).Request("PUT /", host, "Expect: 100-continue", "Content-Length: 4")
		}
		put().WantReply(502, "connection_refused")

		for _, first := range []string{hints + proceed, ""} { // an origin may ignore the expectation
			r.raw(func(c *et.Conn) {
				c.Head()
				c.Send(first)
				if _, err := io.ReadFull(c, make([]byte, 4)); err == nil {
					c.Send(hints + done)
				}
			})
			put().Want(strings.TrimSuffix(first, proceed) + proceed).Send("body").Want(hints + done)
		}

		r.raw(func(c *et.Conn) {
			c.Head()
			c.Send("HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno")
			_ = c.Drain()
		})
		put().WantReply(401, "no") // and no 100 before it
	})
}

func TestRestOfAnAnsweredBodyIsNotARequest(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		o := r.raw(func(c *et.Conn) {
			c.Head()
			c.Send("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
			_ = c.Drain()
		})
		c := r.open(web).Request("PUT /", host, "Transfer-Encoding: chunked")
		if !c.WantReply(413, "").Close {
			r.Error("the reply does not close the connection")
		}
		r.next()
		if rest, _ := io.ReadAll(c.Request("GET /smuggled", host)); len(rest) > 0 {
			r.Errorf("read %q", rest)
		}
		r.wantUnseen(o, "smuggled")
	})
}

func TestUpgrades(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		accepted := strings.Replace(switching, "Upgrade: websocket", "Sec-WebSocket-Protocol: chat\r\nUpgrade: websocket", 1)
		o := r.raw(func(c *et.Conn) {
			c.Head()
			c.Send(accepted + "early")
			et.Echo(c)
		})
		c := r.open(web).Request("GET /", host, append([]string{"Sec-WebSocket-Protocol: chat"}, upgrade...)...)
		c.Send("eager").Want(accepted + "earlyeager").HalfClose().WantEnd("")
		if rec := r.wantRecord("allow allow_rule"); rec.Status != 101 || !strings.Contains(o.Received(), "Sec-WebSocket-Protocol: chat\r\n") {
			r.Errorf("recorded %+v; the origin got %q", rec, o.Received())
		}

		r.scripted("HTTP/1.1 426 Upgrade Required\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nContent-Length: 2\r\n\r\nno")
		c = r.open(web)
		c.Request("GET /", host, upgrade...).WantReply(426, "no")
		c.Prefix = "http://denied.test"
		c.Request("GET /", "denied.test").WantReply(403, "") // it is still HTTP

		heads := r.scripted(strings.Replace(switching, "websocket", "h2c", 1))
		r.open(web).Request("GET /", host, "Connection: Upgrade", "Upgrade: h2c").WantReply(502, "")
		if head := receive(r, heads); strings.Contains(head, "h2c") {
			r.Errorf("the origin was offered %q", head)
		}
	})
}

func TestHeadOfAnUpgradeIsUnchanged(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		accepted := strings.Replace(switching, "Upgrade: websocket", "Content-Length: 0\r\nUpgrade: websocket", 1)
		r.raw(func(c *et.Conn) {
			c.Head()
			c.Send(accepted)
			et.Echo(c)
		})
		for _, version := range []string{"HTTP/1.1", "HTTP/1.0"} {
			c := r.open(web)
			c.Send("GET " + c.Prefix + "/ " + version + "\r\nHost: " + host + "\r\n" + strings.Join(upgrade, "\r\n") + "\r\n\r\n")
			c.Want(accepted).Send("ping").Want("ping")
		}
	})
}
