package commandapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/aio"
	"sallyport/internal/guest/job"
	"sallyport/internal/modeltext"
)

// failure is an error with its HTTP status. Any other error is a 500.
type failure struct {
	status  int
	message string
}

func (f *failure) Error() string { return f.message }

func failf(status int, format string, args ...any) error {
	return &failure{status, fmt.Sprintf(format, args...)}
}

// badRequest passes nil through.
func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return &failure{http.StatusBadRequest, err.Error()}
}

// hinted is a reply's data with the envelope's hint.
type hinted struct {
	data any
	hint string
}

func plain(serve func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		data, err := serve(r)
		reply(w, data, err)
	}
}

// withBody ignores unknown fields, as AIO does.
func withBody[T any](serve func(context.Context, T) (any, error), required ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, commands.MaxRequest))
		if err != nil {
			reply(w, nil, failf(http.StatusRequestEntityTooLarge, "the request was cut short or is over %d MiB; upload large content as a file", commands.MaxRequest>>20))
			return
		}
		var req T
		if problems := parse(body, &req, required); len(problems) > 0 {
			sendAIO(w, http.StatusUnprocessableEntity, aio.ValidationError{Detail: problems})
			return
		}
		data, err := serve(r.Context(), req)
		reply(w, data, err)
	}
}

// present is set by any JSON value but null.
type present bool

func (p *present) UnmarshalJSON(value []byte) error {
	*p = string(value) != "null"
	return nil
}

func parse(body []byte, req any, required []string) (problems []aio.ValidationDetail) {
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	var fields map[string]present
	if json.Unmarshal(body, &fields) != nil {
		return []aio.ValidationDetail{{Loc: []any{"body"}, Msg: "Input should be a JSON object", Type: "json_invalid"}}
	}
	for _, name := range required {
		if !fields[name] {
			problems = append(problems, aio.ValidationDetail{Loc: []any{"body", name}, Msg: "Field required", Type: "missing"})
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(body, req)); ok {
		problems = append(problems, aio.ValidationDetail{Loc: []any{"body", wrong.Field}, Msg: "Input should be a valid " + wrong.Type.String(), Type: "type_error"})
	}
	return problems
}

func reply(w http.ResponseWriter, data any, err error) {
	if err != nil {
		status := http.StatusInternalServerError
		if f, ok := errors.AsType[*failure](err); ok {
			status = f.status
		}
		sendAIO(w, status, aio.Envelope[any]{Message: err.Error()})
		return
	}
	e := aio.Envelope[any]{Success: true, Message: aio.MessageOK, Data: data}
	if h, ok := data.(hinted); ok {
		e.Data, e.Hint = h.data, &h.hint
	}
	sendAIO(w, http.StatusOK, e)
}

func sendAIO(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	_ = e.Encode(v) // nobody is left to tell
}

// seconds returns usual for a missing time. Zero or less becomes an instant, since
// a zero duration means no limit.
func seconds[T int | float64](value *T, usual time.Duration) time.Duration {
	if value == nil {
		return usual
	}
	return max(time.Duration(min(max(float64(*value), 0), commands.MaxTimeout.Seconds())*float64(time.Second)), 1)
}

// limit is seconds for a time at which zero or less is as good as missing.
func limit[T int | float64](value *T, usual time.Duration) time.Duration {
	if value != nil && *value <= 0 {
		return usual
	}
	return seconds(value, usual)
}

// interactive reports whether a caller can be expected to write to a command's stdin,
// which is so if its call will soon return. For any other an open stdin is only a hang.
func interactive(async bool, waits ...time.Duration) bool {
	for _, wait := range waits {
		async = async || wait > 0 && wait < defaultNoChange
	}
	return async
}

// shown is one stream of e within limit characters, with any loss marked.
func shown(e job.Excerpt, stream job.Stream, limit int) string {
	text := e.Text[stream]
	if n := e.Dropped[stream]; n > 0 {
		text = fmt.Sprintf("[%d earlier bytes of output were dropped]\n", n) + text
	}
	return modeltext.HeadTail(text, limit)
}
