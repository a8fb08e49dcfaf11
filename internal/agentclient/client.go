// Package agentclient is the host's side of sandbox-agent, the first process of every sandbox.
//
// Root in the sandbox can replace the agent, so every reply is hostile. Package bounded
// limits and decodes it, this package checks it against the request, and errors.go makes its
// failures safe to print. Only output, file names and file contents are passed on as they are.
package agentclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sallyport/api/aiotypes"
	"sallyport/api/commands"
	"sallyport/internal/agentclient/bounded"
	"sallyport/internal/agentproto"
	"sallyport/internal/agentproto/wire"
	"sallyport/internal/aio"
)

// replyTimeout bounds a request of Client's own up to its reply, which an honest agent gives at once.
const replyTimeout = 20 * time.Second

// Client talks to one agent. It is safe for concurrent use.
type Client struct {
	admin    bounded.Endpoint // the routes under wire.Prefix
	commands Commands
	files    Files
}

// NewClient returns a client for the agent at baseURL, which may have a path. The token
// may be empty if rt or a proxy on the way adds it. rt must support Upgrade and bound a
// reply's headers, as http.Transport does.
func NewClient(rt http.RoundTripper, baseURL, token string) *Client {
	base, header := strings.TrimRight(baseURL, "/"), http.Header{}
	if token != "" {
		agentproto.Authorize(header, token)
	}
	return &Client{
		admin: bounded.Endpoint{Transport: rt, Header: header, BaseURL: base + wire.Prefix, MaxErrorBody: 16 << 10},
		commands: Commands{endpoint: bounded.Endpoint{
			Transport: rt, Header: header, BaseURL: base + agentproto.CommandsPrefix, MaxErrorBody: smallCommandReply, MaxRequest: commands.MaxRequest,
			MaxValues: maxCommandValues,
		}},
		files: Files{endpoint: bounded.Endpoint{Transport: rt, Header: header, BaseURL: base, MaxErrorBody: smallFileReply, MaxValues: maxValues}},
	}
}

// Commands returns the command operations of the public API.
func (c *Client) Commands() *Commands { return &c.commands }

// Files returns the file operations of the public API.
func (c *Client) Files() *Files { return &c.files }

// ErrUnauthorized matches the error of a Health check that got status 401.
var ErrUnauthorized = errors.New("status 401")

// Health returns nil once GET /v1/sandbox has a well-formed answer. AIO's own server has
// that route too, so the client's transport may lead there.
func (c *Client) Health(ctx context.Context) error {
	const route = "/v1/sandbox"
	err := c.files.endpoint.Call(ctx, bounded.Request{Method: http.MethodGet, Route: route, Timeout: replyTimeout, MaxReply: aio.MaxSandboxReply}, new(aio.SandboxReply))
	reply, refused := errors.AsType[*bounded.StatusError](err)
	switch {
	case err == nil:
		return nil
	case !refused:
		return fmt.Errorf("GET %s: %w", route, cmp.Or(context.Cause(ctx), err))
	case reply.Status == http.StatusUnauthorized:
		return fmt.Errorf("GET %s: %w: %.300q", route, ErrUnauthorized, aio.ErrorMessage(reply.Body))
	}
	return &aiotypes.APIError{Route: "GET " + route, Status: reply.Status, Message: aio.ErrorMessage(reply.Body)}
}

// Configure sets the defaults, and must succeed before the first Start. It may be
// repeated, but once a command has started only with the same defaults.
func (c *Client) Configure(ctx context.Context, d agentproto.Defaults) error {
	return c.call(ctx, http.MethodPut, "defaults", d)
}

// Trust installs t, after Configure, for the commands that start afterwards. It may be
// repeated with more certificates.
func (c *Client) Trust(ctx context.Context, t agentproto.Trust) error {
	return c.call(ctx, http.MethodPut, "trust", t)
}

// Start starts cmd, unless a command with its ID has ever been started. If the agent
// refuses, the error is an *agentproto.StartError.
func (c *Client) Start(ctx context.Context, cmd agentproto.Command) error {
	header := http.Header{}
	if cmd.Display != nil {
		display, _ := json.Marshal(cmd.Display) // it holds only strings
		header.Set(agentproto.DisplayHeader, string(display))
	}
	if cmd.Session {
		header.Set(agentproto.SessionHeader, "1")
	}
	err := c.send(ctx, bounded.Request{Method: http.MethodPut, Route: commandRoute(cmd.ID), Header: header, Body: cmd})
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return err
	}
	if r.Code != agentproto.CodeNotFound && r.Code != agentproto.CodeNotExecutable {
		r.Code = agentproto.CodeFailed
	}
	return &agentproto.StartError{Code: r.Code, Message: r.Message}
}

// Check returns nil if the command is running, and agentproto.ErrGone if it is not.
func (c *Client) Check(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodGet, commandRoute(id), nil)
}

func commandRoute(id string) string { return "commands/" + url.PathEscape(id) }

// call makes a request whose only good reply is empty.
func (c *Client) call(ctx context.Context, method, route string, body any) error {
	return c.send(ctx, bounded.Request{Method: method, Route: route, Body: body})
}

func (c *Client) send(ctx context.Context, r bounded.Request) error {
	r.Status, r.Timeout = http.StatusNoContent, replyTimeout
	return adminError(ctx, c.admin.Call(ctx, r, nil))
}
