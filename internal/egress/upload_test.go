package egress_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"sallyport/internal/egress"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/proxyconf"
)

const (
	uploadLimit = 64 << 10
	limited     = allowed + ", upload_limit: 64k"
	overLimit   = "deny upload_limit"
)

func alone(o *egress.Options) { o.CanAsk = false }

// leaseAll stands in for a launcher that is never behind.
func (r *rig) leaseAll(accounts ...string) {
	for _, name := range append(accounts, proxyconf.Total) {
		r.Gate.Uploads.Lease(map[string]int64{name: proxyconf.MaxUpload})
	}
}

// sink answers on every port, and counts what it is sent.
func (r *rig) sink() (*et.Origin, *atomic.Int64) {
	var got atomic.Int64
	return r.raw(func(c *et.Conn) {
		buf := make([]byte, 64<<10)
		for {
			n, err := c.Conn.Read(buf)
			if got.Add(int64(n)); err != nil {
				return
			}
		}
	}), &got
}

// zeros is like no protocol that the proxy knows.
func zeros(n int) string { return strings.Repeat("\x00", n) }

func (r *rig) wantSent(got, least, most int64) {
	r.Helper()
	if got < least || got > most {
		r.Errorf("%d bytes got out, want %d to %d", got, least, most)
	}
}

func TestTunnelIsCutAtTheUploadLimit(t *testing.T) {
	each(t, tunnels, limited, func(r *rig) {
		o, got := r.sink()
		c := r.open(odd).Ready().Send(zeros(uploadLimit - len(odd)))
		et.Eventually(r, "all up to the limit arrives", func() bool { return got.Load() == int64(uploadLimit-len(odd)) })
		c.Send("x").WantReset()
		rec := r.wantRecord(overLimit)
		o.AwaitIdle(r)
		r.wantSent(got.Load(), rec.BytesUp, int64(uploadLimit-len(odd)))

		r.wantDenied(r.get(web), "upload_limit")
		if o.Accepted.Load() != 1 {
			r.Error("a connection was dialled past the limit")
		}
	}, alone)
}

func TestParallelConnectionsAndNewNamesShareOneUploadLimit(t *testing.T) {
	for name, limits := range map[string]string{"total": "upload_limit: 1m", "own": `upload_limits: {host: "*.allowed.test", limit: 1m}`} {
		t.Run(name, func(t *testing.T) {
			each(t, tunnels, `allow_domains: ["*.allowed.test:7000"], `+limits, func(r *rig) {
				const connections = 40
				o, got := r.sink()
				var sending sync.WaitGroup
				for i := range connections {
					c := r.open(fmt.Sprintf("n%d.%s", i, odd))
					sending.Go(func() { _, _ = io.WriteString(c, zeros(2<<20)) })
				}
				var recorded int64
				for range connections {
					recorded += r.wantRecord(overLimit).BytesUp
				}
				sending.Wait()
				o.AwaitIdle(r)
				r.wantSent(got.Load(), 1, recorded)
				r.wantSent(recorded, 1<<20-connections*30, 1<<20)
			}, alone)
		})
	}
}

func TestMostSpecificUploadLimitAppliesInsteadOfTheTotal(t *testing.T) {
	const policy = `allow_domains: ["*.a.test:7000", "b.test:7000"], host_ports: 7000, upload_limit: 2k, upload_limits: [{host: "*.a.test", limit: 4k},
		{host: free.a.test, limit: none}, {host: port.a.test, limit: none}, {host: "port.a.test:7000", limit: 8k}, {host: "b.test:443", limit: none}]`
	for name, limit := range map[string]int{"b.test": 2 << 10, "x.a.test": 4 << 10, "port.a.test": 8 << 10, "free.a.test": 0, "host.docker.internal": 2 << 10} {
		each(t, []way{connect}, policy, func(r *rig) {
			o, _ := r.sink()
			r.route(o, "host:7000")
			target, verdict, want := name+":7000", "allow allow_rule", 16<<10
			if limit > 0 {
				verdict, want = overLimit, limit-len(target)
			}
			c := r.open(target).Ready().Send(zeros(16 << 10))
			if limit == 0 {
				c.HalfClose()
			}
			r.wantSent(r.wantRecord(verdict).BytesUp, int64(want), int64(want))
		}, alone)
	}
}

func TestEveryPartOfARequestCountsAgainstTheUploadLimit(t *testing.T) {
	filler := strings.Repeat("Z", 3000)
	for part, edit := range map[string]func(*http.Request){
		"body":   func(req *http.Request) { req.Body = io.NopCloser(strings.NewReader(filler)) },
		"header": func(req *http.Request) { req.Header.Set("X-Data", filler) },
		"query":  func(req *http.Request) { req.URL.RawQuery = filler },
		"method": func(req *http.Request) { req.Method = filler },
		"buffered": func(req *http.Request) {
			req.Body = io.NopCloser(strings.NewReader(`{"a":"` + filler + `"}`))
			req.Header.Set("Content-Type", "application/json")
		},
	} {
		t.Run(part, func(t *testing.T) {
			eachInspected(t, both, func(r *inspectRig) {
				r.network.Uploads.Total, r.inspection.Secrets[0].BodyFields = 8000, []string{"key"}
				r.enforce()
				r.leaseAll()
				var got atomic.Int64
				r.serve(func(_ http.ResponseWriter, req *http.Request) {
					body, _ := io.ReadAll(req.Body)
					got.Add(int64(strings.Count(fmt.Sprint(req.Method, req.RequestURI, req.Header, string(body)), "Z")))
				})
				for _, want := range []string{"allow allow_rule", "allow allow_rule", overLimit} {
					req := must(http.NewRequest(http.MethodPost, "https://"+host+"/", nil))
					edit(req)
					if resp, err := r.client.Do(req); err == nil {
						_ = resp.Body.Close()
					}
					r.wantRecord(want)
				}
				r.wantSent(got.Load(), 6000, 8000)
			})
		})
	}
}

func TestPlainRequestsAndWebsocketsAreCutAtTheUploadLimit(t *testing.T) {
	for name, policy := range map[string]string{"direct": limited, "parent": limited + viaParent} {
		t.Run(name, func(t *testing.T) {
			each(t, everyWay, policy, func(r *rig) {
				o := r.route(et.NewOrigin(r, func(c *et.Conn) {
					head := c.Head()
					if strings.HasPrefix(head, "CONNECT") {
						c.Send("HTTP/1.1 200 OK\r\n\r\n")
						head = c.Head()
					}
					if strings.Contains(head, "Upgrade") {
						c.Send(switching)
					}
					_ = c.Drain()
				}), ":80", parentAddr)
				c := r.open(web).Request("POST /", host, fmt.Sprint("Content-Length: ", uploadLimit)).Send(zeros(uploadLimit))
				r.wantDenied(c, "upload_limit")

				r.apply(strings.Replace(policy, "64k", "128k", 1))
				c = r.open(web).Request("GET /", host, upgrade...)
				c.Head()
				c.Send(zeros(uploadLimit)).WantReset()
				r.wantRecord(overLimit)
				o.AwaitIdle(r)
				r.wantSent(int64(strings.Count(o.Received(), "\x00")), 1, 2*uploadLimit)
			}, alone)
		})
	}
}

func TestNamesCountAgainstTheUploadLimit(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("%060d.%s", i, host) }
	for how, leak := range map[string]func(*rig, int){
		"asked":     func(r *rig, i int) { r.lookUp("udp", name(i), dns.TypeTXT) },
		"connected": func(r *rig, i int) { r.open(name(i) + ":443").Send(et.ClientHello(name(i))); r.next() },
	} {
		for _, mode := range []string{"allowlist", "open"} {
			t.Run(how+"/"+mode, func(t *testing.T) {
				each(t, []way{transparent}, `allow_domains: ["*.allowed.test"], upload_limit: 1k, mode: `+mode, func(r *rig) {
					for i := range 30 {
						leak(r, i)
					}
					asked := map[string]bool{}
					for _, question := range r.upstream.Asked() {
						asked[question[strings.Index(question, "000"):][:60]] = true
					}
					r.wantSent(int64(len(asked)*len(name(0))), 900, 1<<10)
				}, alone)
			})
		}
	}
}

func TestHostWithItsOwnUploadLimitKeepsItsNameInOpenMode(t *testing.T) {
	each(t, []way{transparent}, "mode: open, upload_limit: 1k, upload_limits: {host: allowed.test, limit: none}", func(r *rig) {
		r.sink()
		if r.lookUp("udp", host, dns.TypeA); len(r.upstream.Asked()) > 0 {
			r.Error("it was given the real address")
		}
		r.open(secure).Send(et.ClientHello("other.test")).Want(accessDenied)
		r.wantRecord("deny name_mismatch")
		r.open(secure).Send(et.ClientHello(host) + zeros(4<<10)).HalfClose()
		r.wantRecord("allow open_mode")
		r.open(public + ":443").Send(et.ClientHello(host) + zeros(4<<10)) // the name is only claimed
		r.wantRecord(overLimit)
	}, alone)
}

// An HTTP/2 download goes on only while its reader sends window updates.
func TestDownloadOutlastsTheUploadLimit(t *testing.T) {
	eachInspected(t, onlyHTTP2, func(r *inspectRig) {
		const size = 4 << 20
		r.network.Uploads.Total = uploadLimit
		r.enforce()
		r.leaseAll()
		r.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, zeros(size)) })
		transport := r.client.Transport.(*http.Transport)
		transport.TLSClientConfig, transport.HTTP2 = &tls.Config{RootCAs: r.Gate.Upstream().Roots}, &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
		download := r.send("GET https://plain.test/", nil)

		r.route(et.NewOrigin(r, func(c *et.Conn) { _ = c.Drain() }), ":80")
		r.open(web).Request("POST /", host, fmt.Sprint("Content-Length: ", uploadLimit)).Send(zeros(uploadLimit))
		r.wantRecord(overLimit)
		if n, err := io.Copy(io.Discard, download.Body); n != size {
			r.Errorf("the download ended after %d bytes: %v", n, err)
		}
	})
}

func TestAcknowledgementsKeepWithinTheOvershoot(t *testing.T) {
	each(t, tunnels, limited, func(r *rig) {
		const piece = 1 << 10
		reply := zeros(64 * piece)
		r.raw(func(c *et.Conn) {
			for err := error(nil); err == nil; _, err = io.ReadFull(c.Conn, make([]byte, piece)) {
				c.Send(reply)
			}
		})
		c := r.open(odd)
		for range 300 {
			if _, err := io.CopyN(io.Discard, c, int64(len(reply))); err != nil {
				break
			}
			c.Send(zeros(piece))
		}
		most := uploadLimit + proxyconf.Overshoot(uploadLimit)
		r.wantSent(r.wantRecord(overLimit).BytesUp, most-piece, most)
	}, alone)
}

func TestNothingPassesWithoutALease(t *testing.T) {
	each(t, tunnels, limited, func(r *rig) {
		_, got := r.sink()
		r.open(odd).Send(zeros(uploadLimit / 2))
		for _, leased := range []int64{100, 5000} {
			r.Gate.Uploads.Lease(map[string]int64{proxyconf.Total: leased})
			et.Eventually(r, "the lease is used", func() bool { return got.Load() == leased-int64(len(odd)) })
			if sent, low := r.Gate.Uploads.Sent(); sent[proxyconf.Total] != leased || !low {
				r.Errorf("with a lease of %d it has sent %v, and wants more: %t", leased, sent, low)
			}
		}
	})
}

func TestOnePromptHoldsEveryUploadUntilTheLimitIsRaised(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.network.Prompt, r.network.Uploads.Total = true, uploadLimit
		r.enforce()
		r.leaseAll()
		r.Gate.Board.SetHold(time.Minute)
		r.serve(func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, must(io.Copy(io.Discard, req.Body))) })
		upload := func(url string, size int) chan string {
			reply := make(chan string, 1)
			go func() {
				resp, err := r.client.Post(url, "", strings.NewReader(zeros(size)))
				if err != nil {
					reply <- err.Error()
					return
				}
				defer resp.Body.Close()
				body, _ := io.ReadAll(resp.Body)
				reply <- string(body)
			}()
			return reply
		}
		receive(r, upload("https://"+other, 50_000))
		first := upload("https://"+host, 30_000)
		r.awaitHeld(1)
		second := upload("http://plain.test", 1000)
		r.awaitHeld(2)
		p := r.Gate.Board.Pending()[0]
		if u := p.Details.Upload; p.Host.String() != host || u.Sent != uploadLimit || u.HostSent+u.TopSent != u.Sent || u.TopHost != other || u.Rate <= 0 {
			r.Errorf("the prompt is about %s, with %+v", p.Host, u)
		}

		r.Gate.Board.AnswerReview(p.Review, true, "") // only the launcher's stored word counts
		r.awaitHeld(2)
		r.inspection.Uploads = map[string]proxyconf.UploadAccount{proxyconf.Total: {RaisedFrom: uploadLimit, RaisedTo: 2 * uploadLimit}}
		r.enforce()
		if got := receive(r, first) + " " + receive(r, second); got != "30000 1000" || len(r.Gate.Board.Pending()) > 0 {
			r.Errorf("%s arrived, and %v are pending", got, r.Gate.Board.Pending())
		}
	})
}

func TestUploadThatGetsNoYesIsReset(t *testing.T) {
	for name, c := range map[string]struct {
		hold    time.Duration
		reason  string
		pending int
	}{"a no": {time.Minute, "upload_denied", 0}, "a timeout": {time.Millisecond, "upload_unanswered", 1}, "nobody": {0, "upload_unanswered", 1}} {
		t.Run(name, func(t *testing.T) {
			each(t, tunnels, limited+", "+asking, func(r *rig) {
				r.leaseAll()
				r.Gate.Board.SetHold(c.hold)
				o, got := r.sink()
				conn := r.open(odd).Ready().Send(zeros(uploadLimit))
				if c.pending == 0 {
					r.awaitHeld(1)
					r.Gate.Board.AnswerReview(r.Gate.Board.Pending()[0].Review, false, "")
				}
				conn.WantReset()
				r.wantRecord("deny " + c.reason)
				for range 3 {
					r.wantDenied(r.get(web), c.reason)
				}
				if pending := r.Gate.Board.Pending(); len(pending) != c.pending {
					r.Errorf("these are pending: %v", pending)
				}
				o.AwaitIdle(r)
				r.wantSent(got.Load(), 0, uploadLimit)
			})
		})
	}
}
