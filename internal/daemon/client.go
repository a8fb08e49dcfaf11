package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/gorilla/websocket"

	"sallyport/internal/agentclient"
	"sallyport/internal/home"
	"sallyport/internal/sandbox"
	"sallyport/internal/server"
)

const baseURL = "http://localhost"

// ErrAway is wrapped by errors that mean that no daemon answered.
var ErrAway = errors.New("the launcher's daemon does not answer")

// Error is a reply with an error status.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// IsStatus reports whether err is a reply with that status.
func IsStatus(err error, status int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == status
}

// Client speaks to a home's daemon over its socket.
type Client struct {
	Home home.Dir

	transport *http.Transport
	starting  sync.Mutex
}

// NewClient returns a client. It does not contact the daemon.
func NewClient(dir home.Dir) *Client {
	c := &Client{Home: dir}
	c.transport = &http.Transport{DialContext: c.dial, DisableCompression: true}
	return c
}

func (c *Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return dialSocket(ctx, c.Home)
}

// Stream sends body, unless it is nil, as JSON and returns the reply's body.
func (c *Client) Stream(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, baseURL+path, &encoded)
	if err != nil {
		return nil, err
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAway, err)
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	problem := server.Problem{Error: "the daemon answered " + resp.Status}
	_ = json.NewDecoder(resp.Body).Decode(&problem)
	return nil, &Error{resp.StatusCode, problem.Error}
}

// Call is Stream with the reply decoded into result, unless that is nil.
func (c *Client) Call(ctx context.Context, method, path string, body, result any) error {
	reply, err := c.Stream(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	if result == nil {
		return nil
	}
	return json.NewDecoder(reply).Decode(result)
}

// Get is Call for a GET.
func (c *Client) Get(ctx context.Context, path string, result any) error {
	return c.Call(ctx, http.MethodGet, path, nil, result)
}

// Events opens the websocket, as an approver.
func (c *Client) Events(ctx context.Context) (*websocket.Conn, error) {
	dialer := websocket.Dialer{NetDialContext: c.dial}
	conn, _, err := dialer.DialContext(ctx, "ws://localhost/v1/events", nil) //nolint:bodyclose // gorilla's needs no closing
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAway, err)
	}
	return conn, nil
}

// Agent returns a client for the agent of that very sandbox.
func (c *Client) Agent(s sandbox.Info) *agentclient.Client {
	return agentclient.NewClient(c.transport, baseURL+Path("/local/agents", s.ID, s.Instance), "")
}

// Path appends segments to a route, escaped.
func Path(route string, segments ...string) string {
	for _, s := range segments {
		route += "/" + url.PathEscape(s)
	}
	return route
}
