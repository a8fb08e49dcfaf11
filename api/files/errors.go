package files

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"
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

// HTTPStatus returns the status of a reply that has this code.
func (c Code) HTTPStatus() int { return cmp.Or(statuses[c], http.StatusInternalServerError) }

// Error is a failed operation, and the body of the reply that reports one.
type Error struct {
	Code    Code   `json:"code"`
	Path    Path   `json:"path,omitempty"`
	Message string `json:"message"`
}

// Error returns one line that is safe to print: a long path is cut, and whatever is not
// printable is written as an escape.
func (e *Error) Error() string {
	const maxPath, cutMark = 512, "..."
	path, line := string(e.Path), e.Message
	if len(path) > maxPath {
		end := maxPath - len(cutMark)
		for end > 0 && !utf8.RuneStart(path[end]) {
			end--
		}
		path = path[:end] + cutMark
	}
	if path != "" {
		line = path + ": " + line
	}
	quoted := strconv.Quote(line)
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(quoted[1 : len(quoted)-1])
}

// Is reports whether target is e's Code.
func (e *Error) Is(target error) bool { return target == error(e.Code) }
