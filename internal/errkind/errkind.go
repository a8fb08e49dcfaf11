// Package errkind sorts the launcher's errors into the kinds that callers act on.
// The server turns each kind into an HTTP status.
package errkind

import "fmt"

// Kind is a class of errors. Test for one with errors.Is.
type Kind string

// The kinds.
const (
	NotFound    Kind = "not found"
	Conflict    Kind = "conflict"
	Invalid     Kind = "invalid"
	Unavailable Kind = "unavailable" // worth another try
	Full        Kind = "no capacity"
	Gone        Kind = "the sandbox no longer exists"
)

func (k Kind) Error() string { return string(k) }

// Errorf returns an error of this kind. Its text is the format's alone.
func (k Kind) Errorf(format string, args ...any) error {
	return kindError{k, fmt.Errorf(format, args...)}
}

type kindError struct {
	kind Kind
	error
}

func (e kindError) Is(target error) bool { return target == e.kind }
func (e kindError) Unwrap() error        { return e.error }
