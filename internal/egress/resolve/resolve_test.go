package resolve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	et "sallyport/internal/egress/egresstest"
)

func answer(records ...string) *dns.Msg {
	m := new(dns.Msg)
	for _, s := range records {
		rr, _ := dns.NewRR(s)
		m.Answer = append(m.Answer, rr)
	}
	return m
}

func TestCacheMergesAndHonoursTheShortestTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		cache := NewCache(func(_ context.Context, _ string, qtype uint16) (*dns.Msg, error) {
			time.Sleep(time.Second)
			if qtype == dns.TypeAAAA {
				return answer("b.test. 90 AAAA 2001:db8::1"), nil
			}
			asked.Add(1)
			return answer("a.test. 30 CNAME b.test.", "b.test. 60 A 192.0.2.1"), nil
		})
		ipv6Deadline, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := cache.Lookup(ipv6Deadline, "a.test"); err == nil {
			t.Error("a caller that gave up got an answer")
		}
		for _, step := range []struct {
			after time.Duration
			asked int32
		}{{0, 1}, {29 * time.Second, 1}, {2 * time.Second, 2}} {
			time.Sleep(step.after)
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() {
					if addrs, err := cache.Lookup(t.Context(), "a.test"); fmt.Sprint(addrs) != "[192.0.2.1 2001:db8::1]" {
						t.Errorf("got %v (%v)", addrs, err)
					}
				})
			}
			if wg.Wait(); asked.Load() != step.asked {
				t.Errorf("%+v: asked %d times", step, asked.Load())
			}
		}
	})
}

func TestCacheKeepsNoFailureAndOutlastsSilentAAAA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies := []*dns.Msg{nil, answer(), answer("a.test. 60 A 192.0.2.1")}
		cache := NewCache(func(ctx context.Context, _ string, qtype uint16) (reply *dns.Msg, _ error) {
			if qtype == dns.TypeAAAA {
				<-ctx.Done()
			} else if reply, replies = replies[0], replies[1:]; reply != nil {
				return reply, nil
			}
			return nil, errors.New("failed")
		})
		for _, want := range []string{"[] failed", "[] " + ErrNoAddress.Error(), "[192.0.2.1] <nil>"} {
			start := time.Now()
			if addrs, err := cache.Lookup(t.Context(), "a.test"); fmt.Sprint(addrs, err) != want || err == nil && time.Since(start) != ipv6Wait {
				t.Errorf("got %v (%v) after %v, want %s", addrs, err, time.Since(start), want)
			}
		}
	})
}

func TestCacheIsBounded(t *testing.T) {
	cache := NewCache(nil)
	for i := range 2 * maxCached {
		cache.entries.Add(fmt.Sprint(i), entry{})
	}
	if cache.entries.Len() != maxCached {
		t.Errorf("it holds %d names", cache.entries.Len())
	}
}

func TestAskMovesToTheNextServerAndToTCP(t *testing.T) {
	tcp := et.Listen(t)
	udp, err := net.ListenPacket("udp", tcp.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer udp.Close()
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, req *dns.Msg) {
		reply := answer("a.test. 60 A 192.0.2.1").SetReply(req)
		if w.LocalAddr().Network() == "udp" {
			reply.Truncated, reply.Answer = true, nil
		}
		_ = w.WriteMsg(reply)
	})
	for _, s := range []*dns.Server{{PacketConn: udp, Handler: handler}, {Listener: tcp, Handler: handler}} {
		go func() { _ = s.ActivateAndServe() }()
	}
	client := Client{Servers: []netip.AddrPort{et.NewDNS(t, "SERVFAIL").Addr, et.AddrOf(tcp)}}
	if reply, err := client.Ask(t.Context(), "a.test", dns.TypeA); err != nil || len(reply.Answer) != 1 {
		t.Errorf("got %v (%v)", reply, err)
	}
}
