package egresstest

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

// Client is a raw connection to the proxy.
type Client struct {
	net.Conn
	// Prefix goes before the path of every Request, to make it absolute.
	Prefix string

	t          testing.TB
	in         *bufio.Reader
	connecting bool
}

// Dial connects to addr until the test ends.
func Dial(t testing.TB, addr netip.AddrPort) *Client {
	t.Helper()
	conn, err := net.Dial("tcp", addr.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Patience))
	return &Client{Conn: conn, t: t, in: bufio.NewReader(conn)}
}

// Connect asks for a tunnel without waiting. A 200 is skipped when it comes, and
// a refusal is left to be read.
func (c *Client) Connect(target string) *Client {
	c.connecting = true
	return c.Send("CONNECT " + target + " HTTP/1.1\r\n\r\n")
}

// Ready waits for the answer to Connect, if one is due.
func (c *Client) Ready() *Client {
	if c.connecting {
		c.connecting = false
		if head, _ := c.in.Peek(len(established)); string(head) == established {
			_, _ = c.in.Discard(len(head))
		}
	}
	return c
}

func (c *Client) Read(p []byte) (int, error) { return c.Ready().in.Read(p) }

// Send writes s, and gives the answer Patience to come. A failure shows in what is read.
func (c *Client) Send(s string) *Client {
	_ = c.SetDeadline(time.Now().Add(Patience))
	_, _ = io.WriteString(c.Conn, s)
	return c
}

// Request sends the head of a request. line is its method and path.
func (c *Client) Request(line, host string, headers ...string) *Client {
	line = strings.Replace(line, " ", " "+c.Prefix, 1)
	return c.Send(strings.Join(append([]string{line + " HTTP/1.1", "Host: " + host}, headers...), "\r\n") + "\r\n\r\n")
}

// Head reads the head of a reply as it was sent.
func (c *Client) Head() string { return ReadHead(c) }

// Reply reads the head of a reply.
func (c *Client) Reply() *http.Response {
	c.t.Helper()
	resp, err := http.ReadResponse(c.Ready().in, nil)
	if err != nil {
		c.t.Fatalf("reading a reply: %v", err)
	}
	return resp
}

// WantReply reads a whole reply, which must have status and hold text.
func (c *Client) WantReply(status int, text string) *http.Response {
	c.t.Helper()
	resp := c.Reply()
	if body, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != status || !strings.Contains(string(body), text) {
		c.t.Fatalf("got %d %q (%v), want %d with %q", resp.StatusCode, body, err, status, text)
	}
	return resp
}

// Want reads exactly s.
func (c *Client) Want(s string) *Client {
	c.t.Helper()
	got := make([]byte, len(s))
	if n, err := io.ReadFull(c, got); err != nil || string(got) != s {
		c.t.Fatalf("read %.200q (%v), want %.200q", got[:n], err, s)
	}
	return c
}

// WantEnd reads s and then a clean end.
func (c *Client) WantEnd(s string) {
	c.t.Helper()
	if got, err := io.ReadAll(c); err != nil || string(got) != s {
		c.t.Fatalf("read %.200q (%v), want %.200q and a clean end", got, err, s)
	}
}

// WantReset reads until the connection is reset.
func (c *Client) WantReset() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c); !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("the connection ended with %v, want a reset", err)
	}
}

// HalfClose ends what the client sends.
func (c *Client) HalfClose() *Client {
	_ = c.Conn.(*net.TCPConn).CloseWrite()
	return c
}

// Reset breaks the connection.
func (c *Client) Reset() {
	_ = c.Conn.(*net.TCPConn).SetLinger(0)
	_ = c.Close()
}
