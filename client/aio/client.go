// Package aio is a client of the AIO sandbox's HTTP API. It works with an AIO image, and with
// any other image through a sandbox's relay address, which "launcher url" prints.
package aio

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	protocol "sallyport/internal/aio"

	"sallyport/api/aiotypes"
	"sallyport/internal/agentclient/bounded"
)

// ErrClosed is the error of a call that Close ended or preceded.
var ErrClosed = errors.New("the sandbox client is closed")

// Client calls the AIO API of one sandbox. It is safe for concurrent use.
// Whatever it returns was chosen by the sandbox: it is bounded, and quoted in
// errors, but results still need escaping before they reach a terminal.
type Client struct {
	endpoint bounded.Endpoint

	lifetime context.Context // ends at Close
	cancel   context.CancelCauseFunc
	calls    sync.WaitGroup
	closed   func() error

	info            atomic.Pointer[aiotypes.SandboxInfo]
	lacksBashRoutes atomic.Bool

	mu     sync.Mutex // also orders calls.Add before the cancellation of lifetime
	scopes map[string]*scope
}

// NewClient returns a client for the API at baseURL that sends header with
// every call. A nil rt means a transport that ignores proxy variables.
func NewClient(rt http.RoundTripper, baseURL string, header http.Header) *Client {
	if rt == nil {
		rt = &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10}
	}
	c := &Client{
		endpoint: bounded.Endpoint{Transport: rt, BaseURL: strings.TrimRight(baseURL, "/"), Header: header.Clone(), MaxErrorBody: maxErrorReply},
		scopes:   map[string]*scope{},
	}
	c.lifetime, c.cancel = context.WithCancelCause(context.Background())
	c.closed = sync.OnceValue(c.close)
	return c
}

// Sandbox describes the sandbox. It succeeds once the API is ready.
func (c *Client) Sandbox(ctx context.Context) (aiotypes.SandboxInfo, error) {
	ctx, done, err := c.beginCall(ctx)
	if err != nil {
		return aiotypes.SandboxInfo{}, err
	}
	defer done()
	var reply protocol.SandboxReply
	err = c.exchange(ctx, request{Method: http.MethodGet, Route: "/v1/sandbox", MaxReply: protocol.MaxSandboxReply}, &reply)
	return reply.SandboxInfo, err
}

// HomeDir returns the home directory of the sandbox's user. It remembers the answer.
func (c *Client) HomeDir(ctx context.Context) (string, error) {
	info, err := c.cachedInfo(ctx)
	if err != nil {
		return "", err
	}
	return info.HomeDir, nil
}

func (c *Client) cachedInfo(ctx context.Context) (*aiotypes.SandboxInfo, error) {
	if info := c.info.Load(); info != nil {
		return info, nil
	}
	info, err := c.Sandbox(ctx)
	if err != nil {
		return nil, err
	}
	if checkPath(info.HomeDir) != nil {
		return nil, errors.New("GET /v1/sandbox: the reply has no valid home_dir")
	}
	c.info.Store(&info)
	return &info, nil
}

// Close ends the calls in progress, deletes the client's shells and releases
// its sockets. It leaves the sandbox running, and may be called again.
func (c *Client) Close() error { return c.closed() }

func (c *Client) close() error {
	c.mu.Lock()
	c.cancel(ErrClosed)
	scopes := maps.Clone(c.scopes)
	clear(c.scopes)
	c.mu.Unlock()

	var deletions errgroup.Group
	for _, s := range scopes {
		deletions.Go(func() error { return c.closeScope(s) })
	}
	err := deletions.Wait()
	c.calls.Wait()
	if rt, ok := c.endpoint.Transport.(interface{ CloseIdleConnections() }); ok {
		rt.CloseIdleConnections()
	}
	return err
}

// beginCall registers a call, which Close cancels and then waits for until done.
func (c *Client) beginCall(ctx context.Context) (_ context.Context, done func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime.Err() != nil {
		return nil, nil, ErrClosed
	}
	c.calls.Add(1)
	ctx, cancel := withLifetime(ctx, c.lifetime)
	return ctx, func() { cancel(); c.calls.Done() }, nil
}

// withLifetime returns a child of ctx that also ends with lifetime, for the same cause.
func withLifetime(ctx, lifetime context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(lifetime, func() { cancel(context.Cause(lifetime)) })
	return ctx, func() { stop(); cancel(nil) }
}
