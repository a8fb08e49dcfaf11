// Package fileerr makes the errors of file operations, and gives the system's errors their
// files.Code.
package fileerr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"sallyport/api/files"
)

// Errorf returns an error about path, which may be empty.
func Errorf(code files.Code, path files.Path, format string, args ...any) *files.Error {
	return &files.Error{Code: code, Path: path, Message: fmt.Sprintf(format, args...)}
}

// Public is the part of an Error that a reply carries.
type Public = files.Error

// Error is a files.Error that still wraps the system's error.
type Error struct {
	*Public
	cause error
}

// Unwrap returns the files.Error and its cause, if there is one.
func (e Error) Unwrap() []error {
	if e.cause == nil {
		return []error{e.Public}
	}
	return []error{e.Public, e.cause}
}

var errnoCodes = map[syscall.Errno]files.Code{
	syscall.ENOENT: files.NotFound, syscall.EACCES: files.PermissionDenied, syscall.EPERM: files.PermissionDenied,
	syscall.EISDIR: files.IsDirectory, syscall.ENOTDIR: files.NotDirectory, syscall.ENXIO: files.NotFile,
	syscall.ELOOP: files.InvalidPath, syscall.ENAMETOOLONG: files.InvalidPath,
	syscall.EEXIST: files.Exists, syscall.ENOTEMPTY: files.NotEmpty, syscall.EROFS: files.ReadOnly,
	syscall.ENOSPC: files.NoSpace, syscall.EDQUOT: files.NoSpace, syscall.EFBIG: files.TooLarge,
}

// Classify turns err, which is not nil, into a new Error. The Error is about path, unless
// err already names one.
func Classify(path files.Path, err error) Error {
	if known, ok := errors.AsType[*files.Error](err); ok {
		earlier, _ := errors.AsType[Error](err)
		return Error{Errorf(known.Code, cmp.Or(known.Path, path), "%s", known.Message), earlier.cause}
	}
	e := Error{Errorf(files.Failed, path, "%v", err), err}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		e.Code, e.Message = cmp.Or(errnoCodes[errno], files.Failed), errno.Error()
	} else if errors.Is(err, context.DeadlineExceeded) {
		e.Code, e.Message = files.TooLarge, "it takes too long; ask for a smaller part"
	} else if inner, ok := errors.AsType[*fs.PathError](err); ok {
		e.Message = inner.Err.Error()
	}
	return e
}
