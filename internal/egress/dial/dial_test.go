package dial

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/internal/allowlist"
)

// fakeConn reads a script and discards what is written.
type fakeConn struct {
	net.Conn
	script io.Reader
	closed atomic.Bool
}

func (c *fakeConn) Read(p []byte) (int, error) { return c.script.Read(p) }
func (*fakeConn) Write(p []byte) (int, error)  { return len(p), nil }
func (*fakeConn) CloseWrite() error            { return nil }

func (c *fakeConn) Close() error {
	c.closed.Store(true)
	return nil
}

func addrs(list string) (out []netip.Addr) {
	for s := range strings.FieldsSeq(list) {
		out = append(out, netip.MustParseAddr(s))
	}
	return out
}

func TestFirstStaggersAndClosesTheLosers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var tried []string
		start, late := time.Now(), new(fakeConn)
		conn, dst, err := Func(func(ctx context.Context, dst netip.AddrPort) (Conn, error) {
			mu.Lock()
			tried = append(tried, dst.Addr().String()+" "+time.Since(start).String())
			mu.Unlock()
			switch dst.Addr().String() {
			case "192.0.2.1":
				<-ctx.Done()
				return late, nil
			case "2001:db8::1":
				return nil, syscall.ENETUNREACH
			}
			return new(fakeConn), nil
		}).First(t.Context(), addrs("192.0.2.1 192.0.2.2 192.0.2.3 2001:db8::1"), 80)
		synctest.Wait()
		if want := []string{"192.0.2.1 0s", "2001:db8::1 250ms", "192.0.2.2 250ms"}; !slices.Equal(tried, want) {
			t.Errorf("tried %q, want %q", tried, want)
		}
		if err != nil || dst.String() != "192.0.2.2:80" || conn.(*fakeConn).closed.Load() || !late.closed.Load() {
			t.Errorf("got %v (%v); the loser is closed: %v", dst, err, late.closed.Load())
		}
	})
}

func TestFirstReportsTheTellingFailure(t *testing.T) {
	_, dst, err := Func(func(_ context.Context, dst netip.AddrPort) (Conn, error) {
		if dst.Addr().Is4() {
			return nil, syscall.ENETUNREACH
		}
		return nil, syscall.ECONNREFUSED
	}).First(t.Context(), addrs("192.0.2.1 2001:db8::1"), 80)
	if !errors.Is(err, syscall.ECONNREFUSED) || !dst.Addr().Is6() {
		t.Errorf("got %v for %v", err, dst)
	}
}

// A tunnel opens only on a 2xx, and then starts right after the head.
func FuzzParentReply(f *testing.F) {
	for _, reply := range []string{
		"HTTP/1.1 200 OK\r\n\r\nSSH-2.0", "HTTP/1.0 200\n\n\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n",
		"HTTP/1.1 407 No\r\nContent-Length: 9\r\n\r\n", "HTTP/1.1 200 OK\r\n", "SSH-2.0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nPad: " + strings.Repeat("x", maxParentReply) + "\r\n\r\n",
	} {
		f.Add(reply)
	}
	target, _ := allowlist.ParseTarget("a.test", 443)
	success := regexp.MustCompile(`(?s)^HTTP/\d\.\d +2\d\d.*?\n\r?\n`)
	f.Fuzz(func(t *testing.T, reply string) {
		script := strings.NewReader(reply)
		conn := &fakeConn{script: script}
		err := new(Parent).Tunnel(context.Background(), conn, target)
		read := len(reply) - script.Len()
		if conn.closed.Load() != (err != nil) || read > maxParentReply || err == nil && read != len(success.FindString(reply)) {
			t.Errorf("read %d bytes with %v; closed: %v", read, err, conn.closed.Load())
		}
	})
}
