package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"syscall"

	"sallyport/internal/text"
)

// Code says why an operation failed. It is an error, so that a caller can ask
// errors.Is(err, files.NotFound).
type Code string

// The codes of an Error.
const (
	NotFound         Code = "file_not_found"
	PermissionDenied Code = "permission_denied"
	IsDirectory      Code = "is_directory"
	InvalidPath      Code = "invalid_path" // malformed, or outside the permitted paths
	NotDirectory     Code = "not_a_directory"
	NotFile          Code = "not_a_file" // a FIFO, socket or device; for an image also a directory
	Exists           Code = "already_exists"
	NotEmpty         Code = "not_empty"
	ReadOnly         Code = "read_only"
	NoSpace          Code = "no_space"
	TooLarge         Code = "too_large"
	NoMatch          Code = "no_match"
	ManyMatches      Code = "multiple_matches"
	NotImage         Code = "not_an_image"
	InvalidPatch     Code = "invalid_patch"
	InvalidArchive   Code = "invalid_archive"
	InvalidRequest   Code = "invalid_request"
	Busy             Code = "busy"
	Failed           Code = "io_error"
)

var statuses = map[Code]int{
	NotFound: http.StatusNotFound, PermissionDenied: http.StatusForbidden, ReadOnly: http.StatusForbidden,
	InvalidPath: http.StatusBadRequest, InvalidRequest: http.StatusBadRequest,
	IsDirectory: http.StatusConflict, NotDirectory: http.StatusConflict, NotFile: http.StatusConflict,
	Exists: http.StatusConflict, NotEmpty: http.StatusConflict, Busy: http.StatusConflict,
	NoMatch: http.StatusUnprocessableEntity, ManyMatches: http.StatusUnprocessableEntity, NotImage: http.StatusUnprocessableEntity,
	InvalidPatch: http.StatusUnprocessableEntity, InvalidArchive: http.StatusUnprocessableEntity,
	TooLarge: http.StatusRequestEntityTooLarge, NoSpace: http.StatusInsufficientStorage, Failed: http.StatusInternalServerError,
}

func (c Code) Error() string { return string(c) }

// Known reports whether c is one of the codes above.
func (c Code) Known() bool { return statuses[c] != 0 }

// Status returns the HTTP status that goes with c.
func (c Code) Status() int {
	if status, ok := statuses[c]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// Error is a failed operation, and the body of the reply that reports one.
type Error struct {
	Code    Code   `json:"code"`
	Path    Path   `json:"path,omitempty"`
	Message string `json:"message"`
	cause   error
}

// Errorf returns an Error about path, which may be empty.
func Errorf(code Code, path Path, format string, args ...any) *Error {
	return &Error{Code: code, Path: path, Message: fmt.Sprintf(format, args...)}
}

// Error returns one line that is safe to print.
func (e *Error) Error() string {
	if e.Path == "" {
		return text.Plain(e.Message)
	}
	return text.Plain(text.Clip(string(e.Path), 512) + ": " + e.Message)
}

// Is reports whether target is e's Code.
func (e *Error) Is(target error) bool { return target == error(e.Code) }

// Unwrap returns the system's error, on the side where it happened.
func (e *Error) Unwrap() error { return e.cause }

var errnoCodes = map[syscall.Errno]Code{
	syscall.ENOENT: NotFound, syscall.EACCES: PermissionDenied, syscall.EPERM: PermissionDenied,
	syscall.EISDIR: IsDirectory, syscall.ENOTDIR: NotDirectory, syscall.ENXIO: NotFile,
	syscall.ELOOP: InvalidPath, syscall.ENAMETOOLONG: InvalidPath,
	syscall.EEXIST: Exists, syscall.ENOTEMPTY: NotEmpty, syscall.EROFS: ReadOnly,
	syscall.ENOSPC: NoSpace, syscall.EDQUOT: NoSpace, syscall.EFBIG: TooLarge,
}

// Classify turns err, which is not nil, into an Error. It is about path unless it
// already names one.
func Classify(path Path, err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		e := *known
		if e.Path == "" {
			e.Path = path
		}
		return &e
	}
	e := &Error{Code: Failed, Path: path, Message: err.Error(), cause: err}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		e.Message = errno.Error()
		if code, ok := errnoCodes[errno]; ok {
			e.Code = code
		}
	} else if errors.Is(err, context.DeadlineExceeded) {
		e.Code, e.Message = TooLarge, "it takes too long; ask for a smaller part"
	} else if inner, ok := errors.AsType[*fs.PathError](err); ok {
		e.Message = inner.Err.Error()
	}
	return e
}
