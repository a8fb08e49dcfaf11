package aio

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"sallyport/api/aiotypes"
	"sallyport/internal/agentclient/bounded"
	protocol "sallyport/internal/aio"
)

// Bounds on what a sandbox can make the client hold or wait for.
const (
	maxReply      = 32 << 20
	maxErrorReply = 64 << 10
	maxMessage    = 300

	callTimeout    = 10 * time.Minute
	cleanupTimeout = 5 * time.Second
)

// ErrTooLarge means that a reply or a download is over the client's limit.
var ErrTooLarge = errors.New("too large")

// statusOf returns the HTTP status behind err, or 0 if there was no reply.
func statusOf(err error) int {
	if e, ok := errors.AsType[*aiotypes.APIError](err); ok {
		return e.Status
	}
	return 0
}

type request = bounded.Request

func post(route string, body any) request {
	return request{Method: http.MethodPost, Route: route, Body: body}
}

// exchange sends r and decodes its whole JSON reply, unless reply is nil.
func (c *Client) exchange(ctx context.Context, r request, reply any) error {
	r.Timeout, r.MaxReply = cmp.Or(r.Timeout, callTimeout), cmp.Or(r.MaxReply, maxReply)
	return callError(ctx, r, c.endpoint.Call(ctx, r, reply))
}

// callError turns an error of package bounded, which may be nil, into one of this package.
func callError(ctx context.Context, r request, err error) error {
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[*bounded.StatusError](err); ok {
		return &aiotypes.APIError{Route: r.String(), Status: reply.Status, Message: protocol.ErrorMessage(reply.Body)}
	}
	if errors.Is(err, bounded.ErrReplyTooLarge) {
		err = fmt.Errorf("the reply is %w (over %d MiB); ask for less", ErrTooLarge, r.MaxReply>>20)
	}
	return fmt.Errorf("%s: %w", r, printable(cmp.Or(context.Cause(ctx), err)))
}

func printable(err error) error { return bounded.Printable{Err: err, Limit: maxMessage} }

// callEnveloped opens the envelope and decodes its data, unless data is nil.
func (c *Client) callEnveloped(ctx context.Context, r request, data any) error {
	var reply protocol.Envelope[json.RawMessage]
	if err := c.exchange(ctx, r, &reply); err != nil {
		return err
	}
	if !reply.Success {
		var failure aiotypes.FileError
		if json.Unmarshal(reply.Data, &failure) == nil && failure.ErrorType != "" {
			return &failure
		}
		return &aiotypes.APIError{Route: r.String(), Status: http.StatusOK, Message: cmp.Or(reply.Message, "failed without a reason")}
	}
	if data == nil {
		return nil
	}
	if !bytes.HasPrefix(reply.Data, []byte("{")) {
		return fmt.Errorf("%s: the reply has no data", r)
	}
	if err := json.Unmarshal(reply.Data, data); err != nil {
		return fmt.Errorf("%s: %w", r, printable(err))
	}
	return nil
}

// call is callEnveloped for an operation that consists of one request.
func (c *Client) call(ctx context.Context, r request, data any) error {
	ctx, done, err := c.beginCall(ctx)
	if err != nil {
		return err
	}
	defer done()
	return c.callEnveloped(ctx, r, data)
}

// cleanUp removes a session even when its call was cancelled or the client is
// closing. One that is already gone is no failure.
func (c *Client) cleanUp(method, route string) error {
	err := c.exchange(context.Background(), request{Method: method, Route: route, Timeout: cleanupTimeout}, nil)
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// maxItems is the most that any route can be asked for.
const maxItems = 50_000

// boundedList decodes at most maxItems of a JSON array, since an empty object
// takes three bytes in a reply and a hundred in memory.
type boundedList[T any] struct {
	items []T
	cut   bool
}

func (l *boundedList[T]) UnmarshalJSON(raw []byte) error {
	*l = boundedList[T]{}
	dec := json.NewDecoder(bytes.NewReader(raw))
	if first, err := dec.Token(); err != nil || first == nil {
		return err
	} else if first != json.Delim('[') {
		return errors.New("expected a list")
	}
	for dec.More() && len(l.items) < maxItems {
		var item T
		if err := dec.Decode(&item); err != nil {
			return err
		}
		l.items = append(l.items, item)
	}
	l.cut = dec.More()
	return nil
}
