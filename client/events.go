package client

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/gorilla/websocket"

	"sallyport/api"
)

// Events is an open websocket. The daemon drops it if Next is not called for 50 seconds.
type Events struct {
	conn *websocket.Conn
	stop func() bool
}

// Watch follows the daemon's events as an approver: while it is open, connections to
// unlisted names are held for an answer. It ends when ctx does. Only the admin may watch.
func (c *Client) Watch(ctx context.Context) (*Events, error) { return c.openEvents(ctx, "/v1/events") }

// Observe is Watch for a caller that answers no prompts, so no connection is held for it.
func (c *Client) Observe(ctx context.Context) (*Events, error) {
	return c.openEvents(ctx, "/v1/events?observe=true")
}

// WatchOptions narrow Watch.
type WatchOptions struct {
	IDs     []string // only the sandboxes with one of these ids
	Labels  []string // only those that have each KEY or KEY=VALUE
	Observe bool     // hold no connection
}

// WatchSome is Watch for some sandboxes, later ones included. The others' connections are not held for it.
func (c *Client) WatchSome(ctx context.Context, o WatchOptions) (*Events, error) {
	query := url.Values{"sandbox": o.IDs, "label": o.Labels, "observe": {strconv.FormatBool(o.Observe)}}
	return c.openEvents(ctx, "/v1/events?"+query.Encode())
}

func (c *Client) openEvents(ctx context.Context, path string) (*Events, error) {
	dialer := websocket.Dialer{NetDialContext: c.transport.DialContext}
	conn, resp, err := dialer.DialContext(ctx, "ws"+strings.TrimPrefix(c.baseURL, "http")+path, c.header) //nolint:bodyclose // gorilla's needs no closing
	if err != nil && resp != nil {
		return nil, readError(resp)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	conn.SetReadLimit(int64(c.maxReply))
	return &Events{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

// Next waits for the next event. After an error, close e and open another.
func (e *Events) Next() (event api.Event, err error) {
	err = e.conn.ReadJSON(&event)
	return event, err
}

// Close closes the websocket, which ends a Next that is waiting.
func (e *Events) Close() error {
	e.stop()
	return e.conn.Close()
}
