package egress_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	et "sallyport/internal/egress/egresstest"
)

const asking = "approval: prompt"

func grant(target allowlist.Target, allow bool) approval.Grant {
	return approval.Grant{Rule: allowlist.RuleFor(target), Allow: allow}
}

// awaitHeld waits until the only prompt holds n connections.
func (r *rig) awaitHeld(n int) {
	r.Helper()
	et.Eventually(r, "the prompt holds its connections", func() bool {
		p := r.Gate.Board.Pending()
		return len(p) == 1 && p[0].Waiting == n
	})
}

func TestHeldUntilAnsweredOnce(t *testing.T) {
	for _, target := range []string{web, odd} {
		each(t, everyWay, asking, func(r *rig) {
			r.web(et.Hello)
			r.Gate.Board.SetHold(time.Minute)
			c := r.get(target)
			r.awaitHeld(1)
			r.lookUp("udp", host, dns.TypeA)
			r.lookUp("udp", host, dns.TypeTXT)
			r.wantRecord("deny not_listed")
			r.wantSilence()

			r.Gate.Board.AnswerOnce(approval.About(r.target(target)), true)
			c.WantReply(200, "hello")
			r.wantRecord("allow allowed_once")
			// The answer covers a connection to the host, which one to the explicit proxy is not.
			if r.way != absolute {
				c.Request("GET /", host).WantReply(200, "hello")
				r.wantRecord("allow allowed_once")
				c = r.open(target)
			}
			c.Request("GET /", host)
			r.awaitHeld(1)
			r.Gate.Board.AnswerOnce(approval.About(r.target(target)), false)
			r.wantDenied(c, "denied_by_user")
		})
	}
}

func TestHeldStreamsCarryOn(t *testing.T) {
	each(t, tunnels, asking, func(r *rig) {
		r.Gate.Board.SetHold(time.Minute)
		r.raw(func(c *et.Conn) {
			c.Send("hi")
			et.Echo(c)
		})
		for target, opening := range map[string]string{secure: et.ClientHello(host), odd: ""} {
			c := r.open(target).Send(opening)
			r.awaitHeld(1)
			r.Gate.Board.AnswerOnce(approval.About(r.target(target)), true)
			c.Want("hi" + opening)
			r.apply(asking) // the same policy does not take the answer back
			c.Send("\x00").Want("\x00")
		}
	})
}

func TestHoldEndsWithoutAnAnswer(t *testing.T) {
	each(t, everyWay, asking, func(r *rig) {
		r.wantDenied(r.get(web), "awaiting_approval")
		r.Gate.Board.SetHold(20 * time.Millisecond)
		r.wantDenied(r.get(web), "approval_timeout")

		r.Gate.Board.SetHold(time.Minute)
		c := r.get(web)
		r.awaitHeld(1)
		r.apply(asking, grant(r.target(web), false))
		r.wantDenied(c, "denied_by_user")
		r.wantSilence()
	})
}

func TestPromptOutlivesItsClients(t *testing.T) {
	each(t, everyWay, asking, func(r *rig) {
		r.web(et.Hello)
		r.Gate.Board.SetHold(time.Minute)
		var clients []*et.Client
		for range 20 {
			clients = append(clients, r.get(web))
		}
		r.awaitHeld(20)
		for _, c := range clients {
			_ = c.Close()
		}
		for range clients {
			r.wantRecord("deny awaiting_approval")
		}
		r.awaitHeld(0)
		r.Gate.Board.AnswerOnce(approval.About(r.target(web)), true)
		r.wantSilence()
		r.get(web).WantReply(200, "hello")
	})
}

func TestAnswerOpensNoPrivateAddress(t *testing.T) {
	each(t, everyWay, asking, func(r *rig) {
		r.upstream.Set(host, "10.0.0.1")
		r.Gate.Board.AnswerOnce(approval.About(r.target(web)), true)
		r.wantDenied(r.get(web), "private_address")
		r.wantDialled()
	})
}

// busyOrigin serves endless downloads, uploads and upgrades.
func busyOrigin(w http.ResponseWriter, req *http.Request) {
	switch req.URL.Path {
	case "/down":
		_, _ = io.Copy(w, noise(1<<30))
	case "/up":
		_, _ = io.Copy(io.Discard, req.Body)
	case "/socket":
		c, _, _ := http.NewResponseController(w).Hijack()
		defer c.Close()
		c.(*et.Conn).Send(switching)
		et.Echo(c.(*et.Conn))
	}
}

func TestTighteningCutsWhatIsOpen(t *testing.T) {
	const private = ", allow_private: [10.0.0.0/8]"
	for name, after := range map[string]string{
		"revoked": "allow_domains: []" + private, "denied": allowed + private + ", deny_domains: [allowed.test]",
		"isolated": allowed + private + ", mode: isolated", "address closed": allowed, "expired": "", "open mode left": allowed + private,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			each(t, everyWay, allowed+private, func(r *rig) {
				r.upstream.Set(host, "10.0.0.1")
				o := r.route(et.NewWebOrigin(r, busyOrigin), "10.0.0.1:80")
				r.route(et.NewOrigin(r, et.Echo), "10.0.0.1:443")
				if name == "open mode left" { // names went unchecked in it
					r.apply("mode: open")
				}
				cut := []*et.Client{
					r.open(web).Request("GET /down", host).Want("HTTP/1.1 200"), // and then it stops reading
					r.open(web).Request("GET /socket", host, upgrade...).Want(switching),
					r.open(web).Request("PUT /up", host, "Transfer-Encoding: chunked").Send("1\r\nx\r\n"),
				}
				if hello := et.ClientHello(host); r.way != absolute {
					cut = append(cut, r.open(secure).Send(hello).Want(hello))
				}
				r.get(web).WantReply(200, "") // leaves a pooled connection
				et.Eventually(r, "the upload arrives", func() bool { return strings.Contains(o.Received(), "PUT") })

				if name == "expired" {
					g := grant(r.target(web), true)
					g.Expires = time.Now().Add(100 * time.Millisecond)
					r.apply(private[1:], g)
				} else {
					r.apply(after)
				}
				o.AwaitIdle(r)
				for _, c := range cut {
					c.WantReset()
				}
				for revoked := 0; revoked < len(cut); {
					if rec := r.next(); rec.Error == "revoked" && rec.Verdict == "allow" {
						revoked++
					} else if rec.Status != 200 || rec.Path != "/" {
						r.Fatalf("recorded %+v", rec)
					}
				}
			})
		})
	}
}

func TestKeptConnectionIsJudgedByTodaysPolicy(t *testing.T) {
	each(t, everyWay, allowed, func(r *rig) {
		r.web(et.Hello)
		c := r.get(web)
		c.WantReply(200, "hello")
		r.apply(allowed + ", deny_domains: [other.test]")
		c.Request("GET /", host).WantReply(200, "hello")
		r.apply("allow_domains: []")
		c.Request("GET /", host).WantReply(403, "not_listed")
	})
}

func TestStopRecordsWhatIsOpen(t *testing.T) {
	each(t, tunnels, allowed, func(r *rig) {
		r.raw(et.Echo)
		c := r.open(odd).Send("\x00").Want("\x00")
		if open := r.Gate.Open(0, 10); len(open) != 1 || !open[0].Open || open[0].Host != host {
			r.Errorf("open are %+v", open)
		}
		r.Stop(context.Background())
		c.WantReset()
		r.wantRecord("allow allow_rule proxy_stopped")
	})
}

func TestHeldConnectIsScreenedByTheModeThatAdmitsIt(t *testing.T) {
	each(t, []way{connect}, asking, func(r *rig) {
		r.Gate.Board.SetHold(time.Minute)
		r.raw(et.Echo)
		hello := et.ClientHello("other.test")
		c := r.open(secure)
		r.awaitHeld(1)
		r.apply("mode: open")
		c.Ready().Send(hello).Want(hello)
		r.apply(allowed) // its name was never checked, so it ends with open mode
		c.WantReset()
		r.wantRecord("allow open_mode revoked")
	})
}
