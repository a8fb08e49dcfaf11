package agentclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"sallyport/internal/agentproto"
	"sallyport/internal/agentproto/wire"
)

// replyTimeout bounds every request up to its reply, which an honest agent gives at once.
const replyTimeout = 20 * time.Second

// Client talks to one agent. It is safe for concurrent use.
type Client struct {
	rt       http.RoundTripper
	base     string
	token    string
	patience time.Duration // how long Attach tries to get a connection
}

// NewClient returns a client for the agent at baseURL, which may have a path. The
// token may be empty if a proxy on the way adds it. rt must support Upgrade and
// bound a reply's headers, as http.Transport does.
func NewClient(rt http.RoundTripper, baseURL, token string) *Client {
	return &Client{rt: rt, base: strings.TrimRight(baseURL, "/") + wire.Prefix, token: token, patience: 30 * time.Second}
}

// Configure sets the defaults, and must succeed before the first Start. It may be
// repeated, but once a command has started only with the same defaults.
func (c *Client) Configure(ctx context.Context, d agentproto.Defaults) error {
	return c.call(ctx, http.MethodPut, "defaults", d)
}

// Trust installs t, after Configure, for the commands that start from now on. It may be
// repeated with more.
func (c *Client) Trust(ctx context.Context, t agentproto.Trust) error {
	return c.call(ctx, http.MethodPut, "trust", t)
}

// Start starts cmd, unless a command with its ID has ever been started. If the agent
// refuses, the error is a *StartError.
func (c *Client) Start(ctx context.Context, cmd agentproto.Command) error {
	err := c.call(ctx, http.MethodPut, commandPath(cmd.ID), cmd)
	var r *refusal
	if !errors.As(err, &r) || r.Unwrap() != nil {
		return err
	}
	if r.code != agentproto.CodeNotFound && r.code != agentproto.CodeNotExecutable {
		r.code = agentproto.CodeFailed
	}
	return &agentproto.StartError{Code: r.code, Message: r.message}
}

// Check returns nil if the command is running, and ErrGone if it is not.
func (c *Client) Check(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodGet, commandPath(id), nil)
}

// Conn is a TCP connection to a port in the sandbox. Read returns io.EOF only if the
// other side closed cleanly. Close without CloseWrite resets the connection.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Dial connects to port on the sandbox's loopback: 127.0.0.1, or else ::1.
// ctx bounds only the opening.
func (c *Client) Dial(ctx context.Context, port uint16) (Conn, error) {
	conn, err := c.upgrade(ctx, "ports/"+strconv.Itoa(int(port)), http.Header{})
	if err != nil {
		return nil, err
	}
	return wire.NewTunnel(conn), nil
}

func commandPath(id string) string { return "commands/" + url.PathEscape(id) }

// call makes a request whose only good reply is empty.
func (c *Client) call(ctx context.Context, method, path string, body any) error {
	var data []byte
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	bounded, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	resp, err := c.roundTrip(bounded, method, path, http.Header{}, data)
	if err != nil {
		return preferCause(ctx, err)
	}
	if resp.StatusCode != http.StatusNoContent {
		return readRefusal(resp)
	}
	return resp.Body.Close()
}

// upgrade returns a connection that outlives ctx.
func (c *Client) upgrade(ctx context.Context, path string, h http.Header) (_ io.ReadWriteCloser, err error) {
	// The request's context must last as long as the connection does.
	lasting, release := context.WithCancel(context.WithoutCancel(ctx))
	opening, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	defer context.AfterFunc(opening, release)()
	defer func() {
		if err != nil {
			release()
		}
	}()

	h.Set("Connection", "Upgrade")
	h.Set("Upgrade", wire.Protocol)
	resp, err := c.roundTrip(lasting, http.MethodGet, path, h, nil)
	if err != nil {
		return nil, preferCause(ctx, err)
	}
	conn, ok := resp.Body.(io.ReadWriteCloser)
	if !ok || resp.StatusCode != http.StatusSwitchingProtocols || resp.Header.Get("Upgrade") != wire.Protocol {
		return nil, readRefusal(resp)
	}
	return upgraded{conn, release}, nil
}

type upgraded struct {
	io.ReadWriteCloser
	release context.CancelFunc
}

func (u upgraded) Close() error {
	defer u.release()
	return u.ReadWriteCloser.Close()
}

// roundTrip uses the transport directly, since an http.Client follows redirects.
func (c *Client) roundTrip(ctx context.Context, method, path string, h http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = h
	h.Set("Accept-Encoding", "identity")
	if body != nil {
		h.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		agentproto.Authorize(h, c.token)
	}
	resp, err := c.rt.RoundTrip(req)
	if err != nil {
		return nil, transportError{err}
	}
	return resp, nil
}

// preferCause keeps the caller's own cancellation from looking like a fault worth a retry.
func preferCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("waiting for the sandbox: %w", context.Cause(ctx))
	}
	return err
}
