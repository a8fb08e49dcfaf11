package egress_test

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"sallyport/internal/egress"
	et "sallyport/internal/egress/egresstest"
)

// pause is longer than the proxy waits for the rest of what may be a raw protocol.
const pause = 250 * time.Millisecond

func handshake(d time.Duration) func(*egress.Options) {
	return func(o *egress.Options) { o.Handshake = d }
}

// selfSigned returns settings for a server whose certificate is for *.example.com.
func selfSigned() *tls.Config {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	return s.TLS
}

func TestTLSPassesEndToEnd(t *testing.T) {
	each(t, tunnels, allowed, func(r *rig) {
		config := selfSigned()
		o := r.raw(func(c *et.Conn) {
			s := tls.Server(c, config)
			_, _ = io.Copy(s, s)
		})
		c := tls.Client(r.open(secure).Ready(), &tls.Config{ServerName: host, InsecureSkipVerify: true})
		_, _ = io.WriteString(c, "ping")
		_ = c.CloseWrite()
		if got, err := io.ReadAll(c); string(got) != "ping" {
			r.Fatalf("read %q: %v", got, err)
		}
		_ = c.Close()
		if rec := r.wantRecord("allow allow_rule"); rec.Protocol != "tls" || rec.BytesUp != int64(len(o.Received())) {
			r.Errorf("recorded %+v for %d bytes", rec, len(o.Received()))
		}
	})
}

func TestLargeAndSplitHellosAreReplayed(t *testing.T) {
	const ech, padding = 0xfe0d, 21
	each(t, tunnels, allowed, func(r *rig) {
		r.raw(et.Echo)
		for _, target := range []string{secure, odd} {
			for size, first := range map[int]int{1: 1, 100: 4, 1 << 14: 1300} {
				hello := et.BuildHello(size, et.Extension(ech, 200), et.Extension(padding, 2000), et.SNI("Allowed.Test"))
				c := r.open(target).Ready()
				for _, piece := range []string{hello[:first], hello[first:1400], hello[1400:]} {
					c.Send(piece)
					time.Sleep(20 * time.Millisecond) // the gaps are what splits the hello
				}
				c.Send("more").HalfClose().WantEnd(hello + "more")
			}
		}
	})
}

func TestSNIMustBeTheName(t *testing.T) {
	const warning = "\x15\x03\x01\x00\x02\x01\x5a"
	denied := et.BuildHello(20, et.SNI("denied.test"))
	oddVersion := "\x16\x00\x00" + denied[3:]
	each(t, tunnels, allowed, func(r *rig) {
		o := r.raw(et.Echo)
		for _, target := range []string{secure, odd} {
			for hello, reason := range map[string]string{
				et.ClientHello("denied.test"): "name_mismatch", et.ClientHello(""): "name_mismatch",
				et.ClientHello("x.allowed.test"): "name_mismatch", et.BuildHello(99, et.SNI("allowed.test:443")): "name_mismatch",
				et.BuildHello(99, et.SNI("allowed.test\x00x")): "name_mismatch", et.BuildHello(99, et.SNI("ａllowed.test")): "name_mismatch",
				oddVersion: "name_mismatch",
				et.BuildHello(99, et.SNI(host), et.SNI("denied.test")): "wrong_protocol",
				warning + denied: "wrong_protocol", oddVersion[:25] + warning + oddVersion[25:]: "wrong_protocol",
			} {
				r.open(target).Ready().Send(hello).WantEnd(accessDenied)
				r.wantRecord("deny " + reason)
			}
		}
		if o.AwaitIdle(r); o.Received() != "" {
			r.Errorf("%q was forwarded", o.Received())
		}
	})
}

func TestWebPortsCarryOnlyTheirProtocols(t *testing.T) {
	each(t, tunnels, allowed, func(r *rig) {
		o := r.raw(et.Echo)
		r.open(secure).Ready().Send("\x00\x01raw").WantReset()
		r.wantRecord("deny wrong_protocol")
		r.wantDenied(r.get(secure), "wrong_protocol")
		r.open(web).Ready().Send(et.ClientHello(host)).WantEnd(accessDenied)
		r.wantRecord("deny wrong_protocol")
		r.open(web).Ready().Send("SSH-2.0-x\r\n").WantReset()
		r.wantRecord("deny wrong_protocol")
		if o.AwaitIdle(r); o.Received() != "" {
			r.Errorf("%q was forwarded", o.Received())
		}
		r.open(secure).Send("SSH-2.0-x y\r\n").Want("SSH-2.0-x y\r\n")
	})
}

func TestDisguisedRequestsOnOddPortsAreChecked(t *testing.T) {
	const rest = " HTTP/1.1\r\nHost: denied.test\r\n\r\n"
	long := strings.Repeat("a", 200<<10)
	for name, pieces := range map[string][]string{
		"dripped":       {"P", "ROPFIND /", " HTTP/1.", "1\r\nHost: denied.test\r\n\r\n"},
		"blank lines":   {"\r\n\r\n", "GET /" + rest},
		"many blanks":   {strings.Repeat("\r\n", 50<<10) + "GET /" + rest},
		"lenient":       {"get\t/\thttp/1.1\nHost: denied.test\n\n"},
		"no version":    {"GET /\r\nHost: denied.test\r\n\r\n"},
		"long method":   {long[:100] + " /" + rest},
		"huge method":   {long + " /" + rest},
		"huge path":     {"GET /" + long + rest},
		"huge odd path": {"PROPFIND /" + long + rest},
		"as a banner":   {"SSH-2.0-x", " /" + rest},
		"no line end":   {"GET http://denied.test/ HTTP/1.0"},
		"dripped hello": {"\x16\x00", et.ClientHello("denied.test")[2:]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			each(t, tunnels, allowed, func(r *rig) {
				o := r.raw(func(c *et.Conn) { _ = c.Drain() })
				c := r.open(odd).Ready()
				for i, piece := range pieces {
					time.Sleep(time.Duration(min(i, 1)) * pause)
					c.Send(piece)
				}
				c.HalfClose()
				rec := r.next()
				recorded := rec.BytesUp
				if rec.Verdict == "allow" && recorded > 0 { // the first letters, which passed after a pause
					rec = r.next()
				}
				if rec.Verdict != "deny" {
					r.Errorf("recorded %+v", rec)
				}
				r.wantUnseen(o, "denied.test")
				r.wantSent(int64(len(o.Received())), 0, recorded)
			})
		})
	}
}

func TestRawProtocolsPass(t *testing.T) {
	for name, messages := range map[string][]string{
		"letters":       {"ping", "pong", "more"},
		"lines":         {"EHLO x\r\n", "GET / HTTP/1.1\r\n"},
		"binary":        {"\x00\x00\x00\x08\x04\xd2\x16\x2f"},
		"like a record": {"\x16\x01\x00\x00\x00\x00\x00\x00"},
		"one long line": {strings.Repeat("x", 300<<10), "y z\n"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, tunnels, allowed, func(r *rig) {
				r.raw(et.Echo)
				c, size := r.open(odd), int64(0)
				for _, m := range messages {
					go c.Send(m)
					c.Want(m)
					size += int64(len(m))
				}
				c.HalfClose().WantEnd("")
				if rec := r.wantRecord("allow allow_rule"); rec.BytesUp != size || rec.BytesDown != size {
					r.Errorf("recorded %+v for %d bytes", rec, size)
				}
			})
		})
	}
}

func TestDrippedRequestArrivesWhole(t *testing.T) {
	each(t, tunnels, allowed, func(r *rig) {
		r.web(func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Method, req.URL) })
		c := r.open(odd).Ready().Send("MKC")
		time.Sleep(pause)
		c.Request("OL /a", odd).WantReply(200, "MKCOL/a")
	})
}

func TestServerSpeaksFirst(t *testing.T) {
	each(t, tunnels, allowed, func(r *rig) {
		r.raw(func(c *et.Conn) {
			c.Send("SSH-2.0-server\r\n")
			et.Echo(c)
		})
		for _, target := range []string{odd, secure} {
			r.open(target).Want("SSH-2.0-server\r\n").Send("SSH-2.0-client\r\n").Want("SSH-2.0-client\r\n")
		}
	})
}

// eachPipe runs test on every kind of raw connection. listen starts an origin
// that has heard "\x00" from the client that it returns.
func eachPipe(t *testing.T, test func(r *rig, listen func(func(*et.Conn)) *et.Client), options ...func(*egress.Options)) {
	for kind, ways := range map[string][]way{"tunnel": tunnels, "upgrade": everyWay} {
		t.Run(kind, func(t *testing.T) {
			each(t, ways, allowed, func(r *rig) {
				test(r, func(serve func(*et.Conn)) *et.Client {
					r.raw(func(c *et.Conn) {
						if kind == "upgrade" {
							c.Head()
							c.Send(switching)
						}
						_, _ = c.Read(make([]byte, 1))
						c.Send("ready")
						serve(c)
					})
					c := r.open(odd)
					if kind == "upgrade" {
						c.Request("GET /", odd, upgrade...).Want(switching)
					}
					return c.Send("\x00").Want("ready")
				})
			}, options...)
		})
	}
}

func TestHalfCloseIsPassedOn(t *testing.T) {
	eachPipe(t, func(r *rig, listen func(func(*et.Conn)) *et.Client) {
		listen(func(c *et.Conn) {
			got, err := io.ReadAll(c)
			c.Send(fmt.Sprintf("%s %v", got, err))
		}).Send("question").HalfClose().WantEnd("question <nil>")
		r.wantRecord("allow allow_rule")

		heard := make(chan string, 1)
		c := listen(func(c *et.Conn) {
			_ = c.CloseWrite()
			got, err := io.ReadAll(c)
			heard <- fmt.Sprintf("%s %v", got, err)
		})
		c.WantEnd("")
		c.Send("late").HalfClose()
		if got := receive(r, heard); got != "late <nil>" {
			r.Errorf("the origin heard %q", got)
		}
		r.wantRecord("allow allow_rule")
	})
}

func TestResetIsPassedOn(t *testing.T) {
	eachPipe(t, func(r *rig, listen func(func(*et.Conn)) *et.Client) {
		listen(func(c *et.Conn) {
			_, _ = c.Read(make([]byte, 1))
			c.Send("last words")
			c.Reset()
		}).Send("x").Want("last words").WantReset()
		r.wantRecord("allow allow_rule connection_reset")

		ended := make(chan error, 1)
		listen(func(c *et.Conn) { ended <- c.Drain() }).Reset()
		if receive(r, ended) == nil {
			r.Error("the origin saw a clean end")
		}
		r.wantRecord("allow allow_rule connection_reset")
	})
}

func TestNoTimerCutsAnOpenStream(t *testing.T) {
	t.Parallel()
	eachPipe(t, func(_ *rig, listen func(func(*et.Conn)) *et.Client) {
		c := listen(et.Echo)
		time.Sleep(700 * time.Millisecond) // a silence longer than the time for a handshake
		c.Send("still here").Want("still here")
	}, handshake(500*time.Millisecond))
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func digest(r io.Reader) string {
	h := sha256.New()
	n, err := io.Copy(h, r)
	return fmt.Sprintf("%d %x %v", n, h.Sum(nil), err)
}

// bulk is the source or the result of a long transfer on conn, which may take any time
// but must not stall: each read renews the deadline.
type bulk struct {
	conn *et.Client
	data io.Reader
}

func (b bulk) Read(p []byte) (int, error) {
	_ = b.conn.SetDeadline(time.Now().Add(et.Patience))
	return b.data.Read(p)
}

func TestBulkArrivesIntact(t *testing.T) {
	const size = 16 << 20
	want := digest(noise(size))
	eachPipe(t, func(r *rig, listen func(func(*et.Conn)) *et.Client) {
		c := listen(et.Echo)
		go func() {
			_, _ = io.Copy(c, noise(size))
			c.HalfClose()
		}()
		if got := digest(bulk{c, c}); got != want {
			r.Errorf("got %s, want %s", got, want)
		}
	})
}
