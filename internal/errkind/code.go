package errkind

import (
	"errors"
	"net/http"

	"sallyport/api"
)

// Codef is Errorf for an error whose code in the API says more than its kind does.
func (k Kind) Codef(code, format string, args ...any) error {
	return WithCode(code, k.Errorf(format, args...))
}

// WithCode gives err, which is not nil, one of package api's codes. Its text, its kind and
// so its status stay. Of several codes, the outermost counts.
func WithCode(code string, err error) error { return codedError{code, err} }

// Code returns the code that WithCode gave err, or "" if it has none.
func Code(err error) string {
	coded, _ := errors.AsType[codedError](err)
	return coded.code
}

var statusCodes = map[int]string{
	http.StatusBadRequest: api.CodeInvalidRequest, http.StatusUnauthorized: api.CodeUnauthorized,
	http.StatusForbidden: api.CodeForbidden, http.StatusNotFound: api.CodeNotFound,
	http.StatusConflict: api.CodeConflict, http.StatusGone: api.CodeSandboxRemoved,
	http.StatusRequestEntityTooLarge: api.CodeTooLarge, http.StatusUnprocessableEntity: api.CodeUnsupported,
	http.StatusTooManyRequests: api.CodeTooManyRequests, http.StatusBadGateway: api.CodeSandboxUnreachable,
	http.StatusServiceUnavailable: api.CodeUnavailable,
}

// StatusCode returns the code of an error that has this status, and no code of its own.
func StatusCode(status int) string {
	switch code, ok := statusCodes[status]; {
	case ok:
		return code
	case status < http.StatusInternalServerError:
		return api.CodeInvalidRequest
	}
	return api.CodeInternal
}

type codedError struct {
	code string
	error
}

func (e codedError) Unwrap() error { return e.error }

// WithVariables gives err the code variable_unset, and the names of the variables.
func WithVariables(names []string, err error) error {
	return variablesError{names, WithCode(api.CodeVariableUnset, err)}
}

// Variables returns the names that WithVariables gave err.
func Variables(err error) []string {
	e, _ := errors.AsType[variablesError](err)
	return e.names
}

type variablesError struct {
	names []string
	error
}

func (e variablesError) Unwrap() error { return e.error }
