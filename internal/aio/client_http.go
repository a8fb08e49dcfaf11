package aio

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"sallyport/internal/text"
)

// Bounds on what a sandbox can make the client hold or wait for.
const (
	maxReply      = 32 << 20
	maxInfoReply  = 1 << 20
	maxErrorReply = 64 << 10
	maxMessage    = 300

	callTimeout    = 10 * time.Minute
	cleanupTimeout = 5 * time.Second
)

// ErrTooLarge means that a reply or a download is over the client's limit.
var ErrTooLarge = errors.New("too large")

// APIError is a reply with a status other than 200, or one that reports a
// failure. That of a file operation is a *FileError instead.
type APIError struct {
	Route   string
	Status  int
	Message string // chosen by the sandbox
}

func (e *APIError) Error() string {
	if e.Message == "" {
		return fmt.Sprintf("%s: status %d", e.Route, e.Status)
	}
	return fmt.Sprintf("%s: status %d: %.*q", e.Route, e.Status, maxMessage, e.Message)
}

// statusOf returns the HTTP status behind err, or 0 if there was no reply.
func statusOf(err error) int {
	if e, ok := errors.AsType[*APIError](err); ok {
		return e.Status
	}
	return 0
}

type request struct {
	method, route string
	query         url.Values
	body          any
	timeout       time.Duration // default callTimeout
	limit         int64         // of a JSON reply; default maxReply
}

func (r request) String() string { return r.method + " " + r.route }

func post(route string, body any) request {
	return request{method: http.MethodPost, route: route, body: body}
}

func (c *Client) build(ctx context.Context, r request) (*http.Request, error) {
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.route, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the sandbox's URL is not valid (and not shown, as it may hold a token)")
	}
	req.URL.RawQuery = r.query.Encode()
	if c.header != nil {
		req.Header = c.header.Clone()
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	return req, nil
}

// send hands a 200 reply to read. It uses the transport directly, so that no
// redirect is followed.
func (c *Client) send(ctx context.Context, r request, read func(*http.Response) error) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, callTimeout))
	defer cancel()
	req, err := c.build(ctx, r)
	if err != nil {
		return err
	}
	resp, err := c.rt.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return &APIError{Route: r.String(), Status: resp.StatusCode, Message: complaint(resp.Body)}
		}
		if err = read(resp); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s: %w", r, tamed{cmp.Or(context.Cause(ctx), err)})
}

// tamed is an error whose text may repeat parts of a reply.
type tamed struct{ error }

func (e tamed) Error() string { return text.Plain(text.Clip(e.error.Error(), maxMessage)) }
func (e tamed) Unwrap() error { return e.error }

// complaint finds the message in any of the shapes that an error reply takes.
func complaint(body io.Reader) string {
	raw, _ := io.ReadAll(io.LimitReader(body, maxErrorReply))
	var reply struct {
		Message string
		Detail  json.RawMessage
		Errors  []struct{ Message string }
	}
	if json.Unmarshal(raw, &reply) != nil {
		return string(bytes.TrimSpace(raw))
	}
	var detail string
	var details []ValidationDetail
	switch {
	case len(reply.Errors) > 0:
		return reply.Message + ": " + reply.Errors[0].Message
	case json.Unmarshal(reply.Detail, &details) == nil && len(details) > 0:
		return fmt.Sprintf("%v: %s", details[0].Loc, details[0].Msg)
	case json.Unmarshal(reply.Detail, &detail) == nil:
		return cmp.Or(reply.Message, detail)
	}
	return reply.Message
}

// exchange decodes a whole JSON reply.
func (c *Client) exchange(ctx context.Context, r request, reply any) error {
	limit := cmp.Or(r.limit, maxReply)
	return c.send(ctx, r, func(resp *http.Response) error {
		raw, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
		if err != nil {
			return err
		}
		if int64(len(raw)) > limit {
			return fmt.Errorf("the reply is %w (over %d MiB); ask for less", ErrTooLarge, limit>>20)
		}
		return json.Unmarshal(raw, reply)
	})
}

// invoke opens the envelope and decodes its data, unless data is nil.
func (c *Client) invoke(ctx context.Context, r request, data any) error {
	var reply Envelope[json.RawMessage]
	if err := c.exchange(ctx, r, &reply); err != nil {
		return err
	}
	if !reply.Success {
		var failure FileError
		if json.Unmarshal(reply.Data, &failure) == nil && failure.ErrorType != "" {
			return &failure
		}
		return &APIError{Route: r.String(), Status: http.StatusOK, Message: cmp.Or(reply.Message, "failed without a reason")}
	}
	if data == nil {
		return nil
	}
	if !bytes.HasPrefix(reply.Data, []byte("{")) {
		return fmt.Errorf("%s: the reply has no data", r)
	}
	if err := json.Unmarshal(reply.Data, data); err != nil {
		return fmt.Errorf("%s: %w", r, tamed{err})
	}
	return nil
}

// call is invoke for an operation that consists of one request.
func (c *Client) call(ctx context.Context, r request, data any) error {
	ctx, done, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer done()
	return c.invoke(ctx, r, data)
}

// cleanUp removes a session even when its call was cancelled or the client is
// closing. One that is already gone is no failure.
func (c *Client) cleanUp(method, route string) error {
	r := request{method: method, route: route, timeout: cleanupTimeout}
	err := c.send(context.Background(), r, func(*http.Response) error { return nil })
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
