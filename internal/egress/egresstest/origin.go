// Package egresstest holds the loopback servers and the client that the proxy's
// tests share. Each server remembers what reached it, so that a denial is proved
// by its silence.
package egresstest

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Patience bounds every wait, so that a fault fails its test instead of hanging it.
const Patience = 15 * time.Second

// maxReceived is how much of its input an origin remembers.
const maxReceived = 1 << 20

// Eventually fails the test unless ok comes true.
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Listen opens a loopback port until the test ends.
func Listen(t testing.TB) *net.TCPListener {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// AddrOf returns where l listens.
func AddrOf(l net.Listener) netip.AddrPort { return netip.MustParseAddrPort(l.Addr().String()) }

// Origin is a listener that remembers what its connections read.
type Origin struct {
	net.Listener
	Accepted, Open atomic.Int64

	mu       sync.Mutex
	received []byte
}

// NewOrigin serves each connection with serve, and then closes it.
func NewOrigin(t testing.TB, serve func(*Conn)) *Origin {
	o := &Origin{Listener: Listen(t)}
	go func() {
		for {
			c, err := o.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				serve(c.(*Conn))
			}()
		}
	}()
	return o
}

// NewWebOrigin serves HTTP/1 and HTTP/2 without TLS.
func NewWebOrigin(t testing.TB, h http.HandlerFunc) *Origin {
	o := &Origin{Listener: Listen(t)}
	s := &http.Server{Handler: h, Protocols: new(http.Protocols)}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	go s.Serve(o) //nolint:errcheck // it fails only when closed
	t.Cleanup(func() { _ = s.Close() })
	return o
}

// Accept implements net.Listener.
func (o *Origin) Accept() (net.Conn, error) {
	c, err := o.Listener.Accept()
	if err != nil {
		return nil, err
	}
	o.Open.Add(1)
	o.Accepted.Add(1)
	return &Conn{Conn: c, origin: o}, nil
}

// Received returns what all connections have read so far.
func (o *Origin) Received() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.received)
}

// AwaitIdle waits until no connection is open.
func (o *Origin) AwaitIdle(t testing.TB) {
	t.Helper()
	Eventually(t, "the origin's connections are closed", func() bool { return o.Open.Load() == 0 })
}

// Conn is a connection to an Origin.
type Conn struct {
	net.Conn
	origin *Origin
	closed atomic.Bool
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.origin.mu.Lock()
	defer c.origin.mu.Unlock()
	if len(c.origin.received) < maxReceived {
		c.origin.received = append(c.origin.received, p[:n]...)
	}
	return n, err
}

// Send writes s. A failure shows in what the other end gets.
func (c *Conn) Send(s string) { _, _ = io.WriteString(c, s) }

// Head reads the head of a request, and not a byte more.
func (c *Conn) Head() string { return ReadHead(c) }

// Drain reads until the stream ends, and returns nil if it ended cleanly.
func (c *Conn) Drain() error {
	_, err := io.Copy(io.Discard, c)
	return err
}

// CloseWrite half-closes the connection.
func (c *Conn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

// Reset breaks the connection.
func (c *Conn) Reset() {
	_ = c.Conn.(*net.TCPConn).SetLinger(0)
	_ = c.Close()
}

// Close implements net.Conn.
func (c *Conn) Close() error {
	if !c.closed.Swap(true) {
		c.origin.Open.Add(-1)
	}
	return c.Conn.Close()
}

// Echo sends back what it reads.
func Echo(c *Conn) { _, _ = io.Copy(c, c) }

// Hello answers every request with "hello".
func Hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

// ReadHead reads up to the first empty line, or as far as r goes.
func ReadHead(r io.Reader) string {
	var head []byte
	for one := make([]byte, 1); len(head) < 4 || string(head[len(head)-4:]) != "\r\n\r\n"; head = append(head, one[0]) {
		if _, err := io.ReadFull(r, one); err != nil {
			break
		}
	}
	return string(head)
}
