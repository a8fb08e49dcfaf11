package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"sallyport/api"
	"sallyport/internal/errkind"
	"sallyport/internal/text"
)

// maxMessage bounds the text of an error, which may quote the request.
const maxMessage = 4 << 10

// handler is an http.Handler that leaves the reply to an error to ServeHTTP. It
// returns one only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := h(w, r); err != nil {
		writeError(w, err)
	}
}

type statusError struct {
	status int
	error
}

func failf(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

func badRequest(err error) error { return statusError{http.StatusBadRequest, err} }

func writeError(w http.ResponseWriter, err error) {
	writeJSON(w, statusOf(err), api.Error{Message: messageOf(err), Code: answerCode(err)})
}

func messageOf(err error) string { return text.Clip(err.Error(), maxMessage) }

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = newEncoder(w).Encode(value) // the client has gone
}

// newEncoder leaves <, > and & as they are, where each would become six bytes.
func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

func statusOf(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	return errkind.HTTPStatus(err)
}

// reply writes value, unless there is an error to return instead.
func reply(w http.ResponseWriter, value any, err error) error {
	if err == nil {
		writeJSON(w, http.StatusOK, value)
	}
	return err
}

// done writes an empty reply, unless there is an error to return instead.
func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
