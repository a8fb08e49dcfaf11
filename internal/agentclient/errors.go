package agentclient

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode"

	"sallyport/internal/agentproto"
	"sallyport/internal/agentproto/wire"
)

const (
	maxErrorBody = 16 << 10
	maxErrorText = 512 // characters
)

// transportError is a failure on the way to the agent. Its cause may quote the peer.
type transportError struct{ cause error }

func (e transportError) Error() string {
	return agentproto.ErrUnreachable.Error() + ": " + printable(e.cause.Error())
}

func (e transportError) Unwrap() []error { return []error{agentproto.ErrUnreachable, e.cause} }

// refusal is any reply but the expected one, from the agent or a proxy before it.
type refusal struct {
	status  int
	code    int
	message string // printable
}

func (r *refusal) Error() string {
	if class := r.Unwrap(); class != nil {
		return class.Error() + ": " + r.message
	}
	return r.message
}

func (r *refusal) Unwrap() error {
	switch r.status {
	case http.StatusNotFound, http.StatusGone:
		return agentproto.ErrGone
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return agentproto.ErrUnreachable
	case http.StatusConflict:
		return agentproto.ErrReplaced
	}
	return nil
}

// readRefusal consumes resp.
func readRefusal(resp *http.Response) error {
	var body []byte
	// The body of a 101 is the bare connection, which no deadline covers.
	if resp.StatusCode >= http.StatusBadRequest {
		body, _ = io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // a part will do
	}
	_ = resp.Body.Close() // the status is the error to report

	var f wire.Failure
	if json.Unmarshal(body, &f) != nil || f.Message == "" {
		f = wire.Failure{Message: string(body)}
	}
	r := &refusal{status: resp.StatusCode, code: f.Code, message: printable(f.Message)}
	if r.message == "" {
		r.message = fmt.Sprintf("unexpected reply with status %d", resp.StatusCode)
	}
	return r
}

// printable reduces s to one short line that cannot drive a terminal or reorder text.
func printable(s string) string {
	var text []rune
	for _, r := range strings.TrimSpace(s) {
		switch {
		case len(text) == maxErrorText:
			return string(text) + "..."
		case unicode.IsSpace(r):
			text = append(text, ' ')
		case unicode.IsPrint(r):
			text = append(text, r)
		}
	}
	return string(text)
}
