// Package aio has the launch profile of the AIO sandbox's image, and the requests and
// replies of its HTTP API. Those that the public client returns are in package aiotypes.
//
// In the protocol types a pointer marks a field whose absence differs from its
// zero value. A slice or map without omitempty must not be nil in a reply,
// because AIO's SDKs expect a list or an object there.
package aio

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"sallyport/api/aiotypes"
)

// Envelope wraps every JSON reply. A failed file operation has HTTP status 200,
// Success false and a FileError as its Data.
type Envelope[T any] struct {
	Success bool    `json:"success"`
	Message string  `json:"message"`
	Data    T       `json:"data"`
	Hint    *string `json:"hint"`
}

// MessageOK is the Message of a successful reply.
const MessageOK = "Operation successful"

// MessageSessionNotFound is the Message of the 404 for an unknown shell.
// Clients match it to tell a lost shell from a missing route.
const MessageSessionNotFound = "Session not found"

// ValidationError is the body of a 422 reply. It has at least one detail.
type ValidationError struct {
	Detail []ValidationDetail `json:"detail"`
}

func (e *ValidationError) Error() string { return e.Detail[0].Msg }

// ValidationDetail describes one invalid field. Loc is its path, as strings
// and list indexes, such as ["body", "command"].
type ValidationDetail struct {
	Loc  []any  `json:"loc"`
	Msg  string `json:"msg"`
	Type string `json:"type"`
}

// SandboxReply answers GET /v1/sandbox. Its own fields sit beside those of the envelope,
// whose Data is a description in prose.
type SandboxReply struct {
	Envelope[string]
	aiotypes.SandboxInfo
}

// MaxSandboxReply is the size of the largest SandboxReply that a client reads.
const MaxSandboxReply = 1 << 20

// ErrorMessage finds the message in any of the shapes that an error reply takes.
func ErrorMessage(raw []byte) string {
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
