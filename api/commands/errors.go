package commands

import (
	"fmt"
	"net/http"
)

// Code classifies an Error.
type Code string

// The kinds of Error.
const (
	CodeInvalid        Code = "invalid_request"
	CodeUnknownProcess Code = "unknown_process"
	CodeCannotStart    Code = "cannot_start"       // no such user, directory, shell or interpreter
	CodeStdinClosed    Code = "stdin_closed"       // and nothing was written
	CodeBusy           Code = "busy"               // not now: stdin is full, or another stream is attached
	CodeTooMany        Code = "too_many_processes" // MaxProcesses are running
	CodeBadReply       Code = "bad_reply"          // the sandbox broke the protocol
)

var statuses = map[Code]int{
	CodeInvalid:        http.StatusBadRequest,
	CodeUnknownProcess: http.StatusNotFound,
	CodeCannotStart:    http.StatusUnprocessableEntity,
	CodeStdinClosed:    http.StatusConflict,
	CodeBusy:           http.StatusConflict,
	CodeTooMany:        http.StatusTooManyRequests,
	CodeBadReply:       http.StatusBadGateway,
}

// Error is a refusal. From a Client, its Code is one of the above and its Message is
// one short, printable line.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// UnknownProcess is the error for an id that names no process.
func UnknownProcess(id string) *Error {
	return Errorf(CodeUnknownProcess, "no process has the id %.64q: it never existed, or its exit code has been collected", id)
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// HTTPStatus is the status that goes with the code.
func (e *Error) HTTPStatus() int {
	if status, ok := statuses[e.Code]; ok {
		return status
	}
	return http.StatusBadGateway
}
