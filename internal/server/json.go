package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"sallyport/api"
	"sallyport/internal/errkind"
)

const (
	maxBody = 64 << 10
	// maxSpec is for the local routes, whose bodies can hold every rule of a file.
	maxSpec     = 64 << 20
	bodyTimeout = 30 * time.Second
)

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
	writeJSON(w, statusOf(err), api.Error{Message: err.Error()})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client has gone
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

// decode refuses unknown fields: a misspelt "scope" must not become the default.
func decode(w http.ResponseWriter, r *http.Request, limit int64, into any) error {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return failf(http.StatusBadRequest, "the request's body is not valid: %.300s", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return nil
}
