package fileapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sallyport/api/aiotypes"
	"sallyport/api/files"
	"sallyport/internal/aio"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileops"
)

func (s *server) aioRoutes(mux *http.ServeMux) {
	aioRoute(s, mux, "read", aioRead, "file")
	aioRoute(s, mux, "write", aioWrite, "file", "content")
	aioRoute(s, mux, "replace", aioReplace, "file", "old_str", "new_str")
	aioRoute(s, mux, "search", aioSearch, "file", "regex")
	aioRoute(s, mux, "find", aioFind, "path", "glob")
	aioRoute(s, mux, "list", aioList, "path")
	aioRoute(s, mux, "glob", aioGlob, "path", "pattern")
	aioRoute(s, mux, "grep", aioGrep, "path", "pattern")
	aioRoute(s, mux, "str_replace_editor", s.aioEditor, "command", "path")
	mux.HandleFunc("POST /v1/file/upload", s.aioUpload)
	mux.HandleFunc("GET /v1/file/download", s.aioDownload)
}

// aioCall is one call of an AIO route. A request's sudo changes nothing in it.
type aioCall struct {
	*fileops.Call
	hint *string // for the reply's envelope
}

// invalid is a field that AIO's schema does not allow.
type invalid aio.ValidationDetail

func (e *invalid) Error() string { return e.Msg }

func badField(name, format string, args ...any) error {
	return &invalid{Loc: []any{"body", name}, Msg: fmt.Sprintf(format, args...), Type: "value_error"}
}

func missing(place, name string) error {
	return &invalid{Loc: []any{place, name}, Msg: "Field required", Type: "missing"}
}

// present notes that a field is there and not null, without copying it.
type present bool

func (p *present) UnmarshalJSON(data []byte) error {
	*p = string(data) != "null"
	return nil
}

func decodeAIO(body []byte, request any, required []string) error {
	var fields map[string]present
	if err := json.Unmarshal(body, &fields); err != nil {
		return &invalid{Loc: []any{"body"}, Msg: "The body must be a JSON object", Type: "json_invalid"}
	}
	for _, name := range required {
		if !fields[name] {
			return missing("body", name)
		}
	}
	err := json.Unmarshal(body, request)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return badField(wrong.Field, "Input should be of type %s", wrong.Type)
	}
	return err
}

func aioRoute[Request, Result any](s *server, mux *http.ServeMux, name string, op func(*aioCall, Request) (Result, error), required ...string) {
	mux.HandleFunc("POST /v1/file/"+name, func(w http.ResponseWriter, r *http.Request) {
		err := s.buffered(w, r, func(ctx context.Context, body []byte) {
			var request Request
			var result Result
			call := &aioCall{}
			err := decodeAIO(body, &request, required)
			if err == nil {
				err = s.as(ctx, "", everywhere, func(c *fileops.Call, _ *account.Thread) (err error) {
					call.Call = c
					result, err = op(call, request)
					return err
				})
			}
			if err != nil {
				failAIO(w, http.StatusOK, name, err)
				return
			}
			writeJSON(w, http.StatusOK, aio.Envelope[Result]{Success: true, Message: aio.MessageOK, Data: result, Hint: call.hint})
		})
		if err != nil {
			// Some clients ignore success: false, and would take the file for written.
			failAIO(w, fileerr.Classify("", err).Code.HTTPStatus(), name, err)
		}
	})
}

// notText is the code for a file that is not UTF-8, which only AIO's routes mind.
const notText files.Code = "not_text"

// aioErrors gives AIO's type for each code, and the Python exception that AIO names.
var aioErrors = map[files.Code]struct {
	kind      aiotypes.FileErrorType
	exception string
}{
	files.NotFound:         {aiotypes.FileNotFound, "FileNotFoundError"},
	files.PermissionDenied: {aiotypes.FilePermissionDenied, "PermissionError"},
	files.IsDirectory:      {aiotypes.FileInvalidTarget, "IsADirectoryError"},
	files.NotDirectory:     {aiotypes.FileInvalidTarget, "NotADirectoryError"},
	files.NotFile:          {aiotypes.FileInvalidTarget, "OSError"},
	files.Exists:           {aiotypes.FileAlreadyExists, "FileExistsError"},
	files.InvalidPath:      {aiotypes.FileInvalidPath, "OSError"},
	files.ReadOnly:         {aiotypes.FileReadOnly, "OSError"},
	files.NoSpace:          {aiotypes.FileNoSpace, "OSError"},
	notText:                {aiotypes.FileDecodeError, "UnicodeDecodeError"},
}

// failAIO reports a bad request with 422, and a failed operation with status.
func failAIO(w http.ResponseWriter, status int, operation string, err error) {
	if errors.Is(err, files.InvalidRequest) {
		err = &invalid{Loc: []any{"body"}, Msg: err.Error(), Type: "value_error"}
	}
	if bad, ok := errors.AsType[*invalid](err); ok {
		writeJSON(w, http.StatusUnprocessableEntity, aio.ValidationError{Detail: []aio.ValidationDetail{aio.ValidationDetail(*bad)}})
		return
	}
	e := fileerr.Classify("", err)
	data := aiotypes.FileError{Path: string(e.Path), Operation: operation, ErrorType: aiotypes.FileIOError}
	data.Message = fmt.Sprintf("Failed to %s file: %v", strings.Replace(operation, "str_replace_editor", "edit", 1), e)
	if known, ok := aioErrors[e.Code]; ok {
		data.ErrorType, data.ExceptionType = known.kind, known.exception
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		data.Errno, data.ErrnoName, data.Retryable = int(errno), unix.ErrnoName(errno), errno.Temporary()
	}
	writeJSON(w, status, aio.Envelope[aiotypes.FileError]{Message: data.Message, Data: data})
}
