package commandapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/aio"
	"sallyport/internal/guest/httpjson"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
	"sallyport/internal/modeltext"
)

const (
	defaultMaxShells = 10
	defaultMaxBashes = 50
	maxSessionID     = 256
	maxSessions      = 1000 // of each kind, whatever is asked

	maxOutput      = 4 << 20   // bytes that a command keeps
	maxOldOutput   = 256 << 10 // and once its result has been given, or another has followed it
	maxCommandText = 4 << 10   // bytes of a command's text that its session keeps
)

// badRequest passes nil through.
func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return httpjson.Errorf(http.StatusBadRequest, "%v", err)
}

// hinted is a reply's data with the envelope's hint.
type hinted struct {
	data any
	hint string
}

// aioFormat is the httpjson.Format of AIO's routes.
func aioFormat(result any, err error) (int, any) {
	if invalid, ok := errors.AsType[*aio.ValidationError](err); ok {
		return http.StatusUnprocessableEntity, invalid
	} else if err != nil {
		return httpjson.Status(err, http.StatusInternalServerError), aio.Envelope[any]{Message: err.Error()}
	}
	switch result := result.(type) {
	case aio.SandboxReply:
		return http.StatusOK, result
	case hinted:
		return http.StatusOK, aio.Envelope[any]{Success: true, Message: aio.MessageOK, Data: result.data, Hint: &result.hint}
	}
	return http.StatusOK, aio.Envelope[any]{Success: true, Message: aio.MessageOK, Data: result}
}

// aioRoute decodes the request for serve. An empty body counts as an empty object.
func aioRoute[T any](serve func(context.Context, T) (any, error), required ...string) httpjson.Route {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, commands.MaxRequest))
		if err != nil {
			return nil, httpjson.Errorf(http.StatusRequestEntityTooLarge, "the request was cut short or is over %d MiB; upload large content as a file", commands.MaxRequest>>20)
		}
		if len(bytes.TrimSpace(body)) == 0 {
			body = []byte("{}")
		}
		var req T
		if invalid := httpjson.DecodeAIO(body, &req, required); invalid != nil {
			return nil, &aio.ValidationError{Detail: invalid}
		}
		return serve(r.Context(), req)
	}
}

func notFound(http.ResponseWriter, *http.Request) (any, error) {
	return nil, httpjson.Errorf(http.StatusNotFound, "Not Found")
}

func newID() string { return strings.ToLower(rand.Text()) }

// openSession adds session to table, unless one has that id. An empty id is made up. The
// caller must release the session that is returned.
func openSession[S job.Item](table *job.Table[S], id string, capacity int, session S) (S, error) {
	if len(id) > maxSessionID {
		return session, httpjson.Errorf(http.StatusBadRequest, "a session's id is at most %d bytes", maxSessionID)
	}
	session, err := table.Open(cmp.Or(id, newID()), capacity, func() (S, error) { return session, nil })
	if err != nil {
		err = httpjson.Errorf(http.StatusTooManyRequests, "all %d sessions are running commands; close one, or wait for one to finish", capacity)
	}
	return session, err
}

// inSession runs serve on the session with id. If there is none, it returns missing.
func inSession[S job.Item](table *job.Table[S], id string, missing error, serve func(S) (any, error)) (any, error) {
	s, ok := table.Acquire(id)
	if !ok {
		return nil, missing
	}
	defer s.Release()
	return serve(s)
}

func maxShells(attr proc.Attr) int {
	return sessionCap(attr.Defaults.MaxShellSessions, attr.Env["MAX_SHELL_SESSIONS"], defaultMaxShells)
}

func maxBashes(attr proc.Attr) int {
	return sessionCap(attr.Defaults.MaxBashSessions, attr.Env["MAX_BASH_SESSIONS"], defaultMaxBashes)
}

// sessionCap takes the first of its arguments that is a positive number.
func sessionCap(configured int, variable string, fallback int) int {
	fromEnv, _ := strconv.Atoi(variable)
	return min(cmp.Or(max(configured, 0), max(fromEnv, 0), fallback), maxSessions)
}

// seconds returns fallback for a missing time. Zero or less becomes an instant, since
// a zero duration means no limit.
func seconds[T int | float64](value *T, fallback time.Duration) time.Duration {
	if value == nil {
		return fallback
	}
	return max(time.Duration(min(max(float64(*value), 0), commands.MaxTimeout.Seconds())*float64(time.Second)), 1)
}

// positiveSeconds is seconds, except that zero or less counts as missing.
func positiveSeconds[T int | float64](value *T, fallback time.Duration) time.Duration {
	if value != nil && *value <= 0 {
		return fallback
	}
	return seconds(value, fallback)
}

// interactive reports whether a client can be expected to write to a command's stdin,
// which is so if its call will soon return. Otherwise an open stdin would only make the command hang.
func interactive(async bool, waits ...time.Duration) bool {
	for _, wait := range waits {
		async = async || wait > 0 && wait < defaultNoChange
	}
	return async
}

// outputText returns one stream of e within limit characters, with any loss marked.
func outputText(e job.Excerpt, stream job.Stream, limit int) string {
	text := e.Text[stream]
	if n := e.Dropped[stream]; n > 0 {
		text = fmt.Sprintf("[%d earlier bytes of output were dropped]\n", n) + text
	}
	return modeltext.HeadTail(text, limit)
}
