package egress_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"sallyport/internal/egress"
	"sallyport/internal/egress/dial"
	et "sallyport/internal/egress/egresstest"
)

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

// othersAreBlocked reports whether every other goroutine has run as far as it can.
func othersAreBlocked() bool {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 2)
	return !strings.Contains(stacks.String(), " [runnable")
}

func TestNothingIsLeftAfterManyConnections(t *testing.T) {
	const connections, workers = 10_000, 16
	var dialled sync.Map // keeps the collector from closing a leaked connection
	r := newRig(t, func(o *egress.Options) {
		next := o.Dial
		o.Dial = func(ctx context.Context, dst netip.AddrPort) (dial.Conn, error) {
			conn, err := next(ctx, dst)
			dialled.Store(conn, nil)
			return conn, err
		}
	})
	r.apply(`allow_domains: [allowed.test, "allowed.test:7000", "allowed.test:7001", "allowed.test:7002"]`)
	r.raw(et.Echo)
	r.route(et.NewWebOrigin(t, busyOrigin), ":80")
	r.route(et.NewOrigin(t, func(c *et.Conn) {
		c.Send("bye")
		c.Reset()
	}), ":7001")
	hello := et.ClientHello(host)
	const rest = " HTTP/1.1\r\nHost: allowed.test\r\n"
	kinds := []struct{ target, sends string }{
		{secure, hello}, {secure, hello[:40]}, {secure, et.ClientHello("denied.test")}, {secure, ""},
		{odd, "\x00raw"}, {odd, string(make([]byte, 100<<10))}, {odd, "letters"}, {odd, ""},
		{host + ":7001", "\x00"}, {host + ":7002", "\x00"}, {"denied.test:443", hello},
		{web, "GET /" + rest + "\r\n"}, {web, "GET /" + rest}, {web, "PUT /up" + rest + "Content-Length: 9\r\n\r\nabc"},
		{web, "GET /socket" + rest + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"},
		{"", "GET http://allowed.test/" + rest + "\r\n"}, {"", "GET http://denied.test/" + rest + "\r\n"},
	}
	et.Eventually(t, "the listeners' goroutines have started", othersAreBlocked)
	goroutines, open := runtime.NumGoroutine(), descriptors(t)

	stalled := make(chan net.Conn, connections)
	var wg sync.WaitGroup
	for worker := range uint64(workers) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(1, worker))
			for range connections / workers {
				kind, to := kinds[random.IntN(len(kinds))], r.explicit
				if kind.target != "" && random.IntN(2) == 0 {
					to, kind.sends = r.redirected, r.headedFor(kind.target)+kind.sends
				} else if kind.target != "" {
					kind.sends = "CONNECT " + kind.target + " HTTP/1.1\r\n\r\n" + kind.sends
				}
				c, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(to))
				if err != nil {
					t.Error(err)
					return
				}
				_ = c.SetDeadline(time.Now().Add(et.Patience))
				_, _ = io.WriteString(c, kind.sends)
				switch ending := random.IntN(20); {
				case ending == 0:
					stalled <- c
					continue
				case ending < 5:
					_ = c.SetReadDeadline(time.Now().Add(time.Duration(random.IntN(20)) * time.Millisecond))
					_, _ = c.Read(make([]byte, 1))
					_ = c.SetLinger(0)
				case ending < 8: // closed without waiting
				default:
					_ = c.CloseWrite()
					if _, err := io.Copy(io.Discard, c); os.IsTimeout(err) {
						t.Errorf("%.60q to %s never ended", kind.sends, kind.target)
						return
					}
				}
				_ = c.Close()
			}
		})
	}
	wg.Wait()
	t.Logf("with %d stalled: %d goroutines, %d descriptors", len(stalled), runtime.NumGoroutine(), descriptors(t))
	for len(stalled) > 0 {
		_ = (<-stalled).Close()
	}
	defer func() {
		if t.Failed() {
			_ = pprof.Lookup("goroutine").WriteTo(t.Output(), 1)
		}
	}()
	et.Eventually(t, "all is back at its baseline", func() bool { return runtime.NumGoroutine() <= goroutines && descriptors(t) <= open })
	t.Logf("goroutines %d, then %d; descriptors %d, then %d", goroutines, runtime.NumGoroutine(), open, descriptors(t))

	// The count of open connections is back at zero too.
	r.apply(allowed + ", limits: {connections: 1}")
	c := r.get(web)
	c.WantReply(200, "")
	c.HalfClose().WantEnd("")
}
