package commands

import (
	"cmp"
	"net/http"
)

// Code classifies an Error.
type Code string

// The kinds of Error.
const (
	CodeInvalid        Code = "invalid_request"
	CodeUnknownProcess Code = "unknown_process"
	CodeCannotStart    Code = "cannot_start"       // no such user, directory, shell or interpreter
	CodeStdinClosed    Code = "stdin_closed"       // the command has ended, or its stdin is closed
	CodeBusy           Code = "busy"               // try later: stdin is full, or another stream is attached
	CodeTooMany        Code = "too_many_processes" // MaxProcesses are running
	CodeBadReply       Code = "bad_reply"          // the sandbox broke the protocol

	CodeProcessDiffers       Code = "process_differs"        // another command has that ProcessID
	CodeProgramNotFound      Code = "program_not_found"      // the first of Args; a shell would exit with 127
	CodeProgramNotExecutable Code = "program_not_executable" // likewise, with 126
)

var statuses = map[Code]int{
	CodeInvalid:        http.StatusBadRequest,
	CodeUnknownProcess: http.StatusNotFound,
	CodeCannotStart:    http.StatusUnprocessableEntity,
	CodeStdinClosed:    http.StatusConflict,
	CodeBusy:           http.StatusConflict,
	CodeTooMany:        http.StatusTooManyRequests,
	CodeBadReply:       http.StatusBadGateway,

	CodeProcessDiffers:       http.StatusConflict,
	CodeProgramNotFound:      http.StatusUnprocessableEntity,
	CodeProgramNotExecutable: http.StatusUnprocessableEntity,
}

// Error is a refused request, and the body of the reply that reports it. The launcher
// passes on only the codes above, with a Message of one short, printable line.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// HTTPStatus returns the status of a reply that has this code.
func (c Code) HTTPStatus() int { return cmp.Or(statuses[c], http.StatusBadGateway) }
