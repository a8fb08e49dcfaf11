package agentclient

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/text"
)

const (
	smallReply = 64 << 10
	listReply  = 32 << 20
	// maxValues bounds a reply's fields and elements, each of which takes far more memory than text.
	maxValues = 10 * files.MaxResults
	// callTimeout bounds a call that is not a stream. An honest agent gives up on a search long before.
	callTimeout = 5 * time.Minute
)

// encoded returns a bound on the JSON that carries n bytes as Data.
func encoded(n int) int { return 3*n + smallReply }

// call sends a request as JSON. honest, if not nil, checks the result against it.
func call[Result any](ctx context.Context, c *Files, route string, request any, limit int, honest func(*Result) bool) (result Result, err error) {
	var body bytes.Buffer
	out := json.NewEncoder(&body)
	out.SetEscapeHTML(false)
	if err := out.Encode(request); err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.send(ctx, http.MethodPost, agentproto.FilesPrefix+route, "application/json", &body)
	if err != nil {
		return result, err
	}
	return decode(resp, limit, honest)
}

// send returns a reply with status 200. It uses the transport directly, since an
// http.Client follows redirects.
func (c *Files) send(ctx context.Context, method, route, contentType string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+route, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept-Encoding", "identity")
	if body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	resp, err := c.rt.RoundTrip(req)
	if err != nil {
		return nil, unreachable(ctx, err)
	}
	if resp.Request = req; resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	defer resp.Body.Close()
	var failure []byte
	// The body of a 101 is the bare connection, which no deadline covers.
	if resp.StatusCode >= http.StatusBadRequest {
		failure, _ = io.ReadAll(io.LimitReader(resp.Body, smallReply)) // a part will do
	}
	return nil, parseError(resp.StatusCode, failure)
}

// decode consumes resp.
func decode[Result any](resp *http.Response, limit int, honest func(*Result) bool) (none Result, _ error) {
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(limit)+1))
	if err != nil {
		return none, unreachable(resp.Request.Context(), err)
	}
	var result Result
	if len(body) > limit || countValues(body) > maxValues || json.Unmarshal(body, &result) != nil || honest != nil && !honest(&result) {
		return none, files.Errorf(files.Failed, "", "the sandbox's reply is malformed or too large")
	}
	return result, nil
}

// countValues counts the commas outside strings.
func countValues(body []byte) (n int) {
	quoted := false
	for i := 0; i < len(body); i++ {
		switch {
		case body[i] == '\\':
			i++
		case body[i] == '"':
			quoted = !quoted
		case body[i] == ',' && !quoted:
			n++
		}
	}
	return n
}

// parseError reads a failure from the agent, or from a proxy before it.
func parseError(status int, body []byte) error {
	var e files.Error
	if json.Unmarshal(body, &e) != nil || e.Message == "" {
		e = files.Error{Message: fmt.Sprintf("unexpected reply with status %d: %s", status, bytes.TrimSpace(body))}
	}
	ours := e.Code.Known()
	tame(&e)
	switch {
	case !ours && (status == http.StatusNotFound || status == http.StatusGone):
		return fmt.Errorf("%w: %s", agentproto.ErrGone, e.Message)
	case !ours && status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return fmt.Errorf("%w: %s", agentproto.ErrUnreachable, e.Message)
	}
	return &e
}

// tame gives an Error from the sandbox, if there is one, a known code and a printable message.
func tame(e *files.Error) {
	if e == nil {
		return
	}
	if !e.Code.Known() {
		e.Code = files.Failed
	}
	e.Path, e.Message = files.Path(text.Clip(string(e.Path), 4096)), text.Plain(text.Clip(e.Message, 1024))
}

// unreachable keeps the caller's own cancellation from looking like a fault worth a
// retry. A transport's error may quote the peer.
func unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %s", agentproto.ErrUnreachable, text.Plain(text.Clip(err.Error(), 512)))
}
