// Package httpjson reads the JSON requests and writes the JSON replies of all the agent's routes.
package httpjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"sallyport/internal/aio"
)

// Route serves a request and returns its result.
type Route func(http.ResponseWriter, *http.Request) (any, error)

// Sent is the result of a Route that has written its own reply, or has nobody left to reply to.
type Sent struct{}

type statusError struct {
	error
	status int
}

// Errorf returns an error that has an HTTP status.
func Errorf(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

// Status returns the status that Errorf gave err, or else fallback.
func Status(err error, fallback int) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	return fallback
}

// Format turns a Route's result or error into a reply. A nil body sends the status alone.
type Format func(result any, err error) (status int, body any)

// Handler serves route with replies in this format.
func (f Format) Handler(route Route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := route(w, r)
		if _, sent := result.(Sent); err != nil || !sent {
			f.Write(w, result, err)
		}
	}
}

// Register adds routes to mux, by their patterns.
func (f Format) Register(mux *http.ServeMux, routes map[string]Route) {
	for pattern, route := range routes {
		mux.Handle(pattern, f.Handler(route))
	}
}

// Write sends one reply.
func (f Format) Write(w http.ResponseWriter, result any, err error) {
	status, body := f(result, err)
	if body == nil {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = NewEncoder(w).Encode(body) // if the client has gone, nobody is left to tell
}

// NewEncoder returns an encoder that leaves <, > and & as they are.
func NewEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// Decode reads a request of Sallyport's own API. An unknown field is an error, so that a
// misspelt "user" or a newer launcher's setting is never ignored.
func Decode(body io.Reader, request any) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(request)
	// Looking past the value also lets the server notice a client that disconnects.
	if err == nil && decoder.More() {
		return errors.New("it has more than one JSON value")
	}
	return err
}

// DecodeAIO reads a request of AIO's API, and returns its invalid fields. It ignores
// unknown fields, as AIO does.
func DecodeAIO(body []byte, request any, required []string) (invalid []aio.ValidationDetail) {
	var fields map[string]present
	if json.Unmarshal(body, &fields) != nil {
		return []aio.ValidationDetail{{Loc: []any{"body"}, Msg: "Input should be a JSON object", Type: "json_invalid"}}
	}
	for _, name := range required {
		if !fields[name] {
			invalid = append(invalid, aio.ValidationDetail{Loc: []any{"body", name}, Msg: "Field required", Type: "missing"})
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(body, request)); ok {
		invalid = append(invalid, aio.ValidationDetail{Loc: []any{"body", wrong.Field}, Msg: "Input should be a valid " + wrong.Type.String(), Type: "type_error"})
	}
	return invalid
}

// present is set by any JSON value but null, without copying that value.
type present bool

func (p *present) UnmarshalJSON(value []byte) error {
	*p = string(value) != "null"
	return nil
}
