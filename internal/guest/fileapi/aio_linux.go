package fileapi

import (
	"context"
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
	"sallyport/internal/guest/httpjson"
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

// invalidField is the error for a field that AIO's schema does not allow. loc is its path.
func invalidField(kind, message string, loc ...any) error {
	return &aio.ValidationError{Detail: []aio.ValidationDetail{{Loc: loc, Msg: message, Type: kind}}}
}

func badField(name, format string, args ...any) error {
	return invalidField("value_error", fmt.Sprintf(format, args...), "body", name)
}

func missingField(place, name string) error {
	return invalidField("missing", "Field required", place, name)
}

// decodeAIO reports only the first invalid field, in the words that the file routes use.
func decodeAIO(body []byte, request any, required []string) error {
	invalid := httpjson.DecodeAIO(body, request, required)
	if invalid == nil {
		return nil
	}
	reword := strings.NewReplacer("Input should be a JSON", "The body must be a JSON", "a valid", "of type", "type_error", "value_error").Replace
	return invalidField(reword(invalid[0].Type), reword(invalid[0].Msg), invalid[0].Loc...)
}

func aioRoute[Request, Result any](s *server, mux *http.ServeMux, name string, op func(*aioCall, Request) (Result, error), required ...string) {
	mux.HandleFunc("POST /v1/file/"+name, func(w http.ResponseWriter, r *http.Request) {
		err := s.buffered(w, r, func(ctx context.Context, body []byte) {
			var request Request
			var result Result
			call := &aioCall{}
			err := decodeAIO(body, &request, required)
			if err == nil {
				err = s.asUser(ctx, "", everywhere, func(c *fileops.Call, _ *account.Thread) (err error) {
					call.Call = c
					result, err = op(call, request)
					return err
				})
			}
			aioFormat(name, http.StatusOK, call.hint).Write(w, result, err)
		})
		if err != nil {
			// Some clients ignore success: false, and would assume that the file was written.
			aioFormat(name, fileerr.Classify("", err).Code.HTTPStatus(), nil).Write(w, nil, err)
		}
	})
}

// notText is the code for a file that is not UTF-8, which only AIO's routes refuse.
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

// aioFormat is the format of one of AIO's file routes. It reports a bad request with 422,
// and a failed operation with failureStatus.
func aioFormat(operation string, failureStatus int, hint *string) httpjson.Format {
	return func(result any, err error) (int, any) {
		if err == nil {
			return http.StatusOK, aio.Envelope[any]{Success: true, Message: aio.MessageOK, Data: result, Hint: hint}
		}
		if errors.Is(err, files.InvalidRequest) {
			err = invalidField("value_error", err.Error(), "body")
		}
		if invalid, ok := errors.AsType[*aio.ValidationError](err); ok {
			return http.StatusUnprocessableEntity, invalid
		}
		data := aioFileError(operation, err)
		return failureStatus, aio.Envelope[any]{Message: data.Message, Data: data}
	}
}

func aioFileError(operation string, err error) aiotypes.FileError {
	e := fileerr.Classify("", err)
	data := aiotypes.FileError{Path: string(e.Path), Operation: operation, ErrorType: aiotypes.FileIOError}
	data.Message = fmt.Sprintf("Failed to %s file: %v", strings.Replace(operation, "str_replace_editor", "edit", 1), e)
	if known, ok := aioErrors[e.Code]; ok {
		data.ErrorType, data.ExceptionType = known.kind, known.exception
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		data.Errno, data.ErrnoName, data.Retryable = int(errno), unix.ErrnoName(errno), errno.Temporary()
	}
	return data
}
