// Package bounded sends requests to a server in a sandbox, and is the one decoder of their
// replies. Root in the sandbox can replace that server, so no redirect is followed, nothing
// is decompressed, and a reply is limited in time, in size and in its number of values.
//
// Package agentclient and the public AIO client turn its errors into their own.
package bounded

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"sallyport/internal/quota"
	"sallyport/internal/text"
)

// Endpoint is a set of routes on one server, and the limits that all of them share.
type Endpoint struct {
	// Transport must bound a reply's headers, as http.Transport does.
	Transport http.RoundTripper
	BaseURL   string
	Header    http.Header // sent with every request

	MaxErrorBody int64 // bytes of a StatusError's Body
	MaxRequest   int   // bytes of JSON in a request; 0 means no limit
	// MaxValues limits a reply's fields and elements, each of which takes far more memory
	// than its text. With 0, the reply's type must limit its own lists.
	MaxValues int
}

// Request is one request to an Endpoint.
type Request struct {
	Method, Route string
	Query         url.Values
	Header        http.Header
	Body          any   // nil, an io.Reader to send as it is, or a value to send as JSON
	Length        int64 // of that reader, if it is known
	Status        int   // that of a good reply; default 200

	// Call keeps to these limits. After Open they are the caller's task.
	Timeout  time.Duration
	MaxReply int64
}

// String returns the method and the route.
func (r Request) String() string { return r.Method + " " + r.Route }

// Errors of Open and Call, beside *StatusError and *TransportError.
var (
	ErrRequestTooLarge = errors.New("the request is too large")
	ErrReplyTooLarge   = errors.New("the reply is too large")
)

// StatusError is a reply with an unexpected status, from the server or a proxy before it.
type StatusError struct {
	Status int
	Body   []byte // its start, not yet safe to print
}

func (e *StatusError) Error() string { return fmt.Sprintf("unexpected reply with status %d", e.Status) }

// FromProxy reports whether the status is 502, 503 or 504, which the agent never sends.
func (e *StatusError) FromProxy() bool {
	return e.Status >= http.StatusBadGateway && e.Status <= http.StatusGatewayTimeout
}

// TransportError is a failure to send a request or to read its reply.
type TransportError struct{ Printable }

// DecodeError is a reply that is not JSON of the expected type.
type DecodeError struct{ Printable }

// Printable wraps an error whose text may quote the sandbox.
type Printable struct {
	Err   error
	Limit int // bytes of text; default 512
}

func (p Printable) Error() string { return Text(p.Err.Error(), cmp.Or(p.Limit, 512)) }

// Unwrap returns the error whose text is not safe to print.
func (p Printable) Unwrap() error { return p.Err }

// Text reduces a sandbox's text to one line of at most limit bytes that cannot steer a terminal.
func Text(s string, limit int) string { return text.Clip(text.Plain(text.Clip(s, limit)), limit) }

// Call sends r and decodes its JSON reply into reply. If reply is nil, the body is not read.
func (e *Endpoint) Call(ctx context.Context, r Request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	resp, err := e.Open(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if reply == nil {
		return nil
	}
	return e.Decode(ctx, resp, r.MaxReply, reply)
}

// Open sends r and returns a reply that has the expected status. The caller closes its body.
func (e *Endpoint) Open(ctx context.Context, r Request) (*http.Response, error) {
	req, err := e.build(ctx, r)
	if err != nil {
		return nil, err
	}
	resp, err := e.Transport.RoundTrip(req) // an http.Client would follow redirects
	if err != nil {
		return nil, &TransportError{Printable{Err: err}}
	}
	if resp.StatusCode == cmp.Or(r.Status, http.StatusOK) {
		return resp, nil
	}
	defer resp.Body.Close()
	failure := &StatusError{Status: resp.StatusCode}
	// Only an error's body is read. That of a 101 is the bare connection, which no deadline covers.
	if resp.StatusCode >= http.StatusBadRequest {
		failure.Body, _ = io.ReadAll(io.LimitReader(resp.Body, e.MaxErrorBody)) // a part will do
	}
	return nil, failure
}

func (e *Endpoint) build(ctx context.Context, r Request) (*http.Request, error) {
	body, raw := r.Body.(io.Reader)
	contentType := "application/octet-stream"
	if !raw && r.Body != nil {
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(r.Body); err != nil {
			return nil, err
		}
		if e.MaxRequest > 0 && encoded.Len() > e.MaxRequest {
			return nil, ErrRequestTooLarge
		}
		body, contentType = &encoded, "application/json"
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, e.BaseURL+r.Route, body)
	if err != nil {
		return nil, errors.New("the sandbox's URL is not valid (and not shown, as it may hold a token)")
	}
	if r.Length > 0 {
		req.ContentLength = r.Length
	}
	req.URL.RawQuery = r.Query.Encode()
	maps.Copy(req.Header, e.Header.Clone())
	maps.Copy(req.Header, r.Header.Clone())
	req.Header.Set("Accept-Encoding", "identity")
	if body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	return req, nil
}

// Decode reads a JSON body of at most limit bytes into reply. If ctx has a request of package
// quota, it first waits for room there.
func (e *Endpoint) Decode(ctx context.Context, resp *http.Response, limit int64, reply any) error {
	body, err := quota.Reply.Read(ctx, quota.Source{
		Reader: resp.Body, Size: resp.ContentLength, Limit: limit, MaxValues: e.MaxValues, Interrupt: func() { _ = resp.Body.Close() },
	})
	if errors.Is(err, quota.ErrTooLong) || errors.Is(err, quota.ErrManyValues) || errors.Is(err, quota.ErrNotUTF8) {
		return ErrReplyTooLarge
	} else if err != nil {
		return &TransportError{Printable{Err: err}}
	}
	if err := json.Unmarshal(body, reply); err != nil {
		return &DecodeError{Printable{Err: err}}
	}
	return nil
}
