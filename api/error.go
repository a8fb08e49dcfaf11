package api

import "sallyport/api/files"

// The codes that any route may give. Packages commands and files have those of commands and
// files, and prompt.go those of answers. Later releases add codes.
const (
	CodeSandboxNotFound    = "sandbox_not_found"   // also another client's, or another instance
	CodeSandboxStopped     = "sandbox_stopped"     // it exists, and can be started again
	CodeSandboxRemoved     = "sandbox_removed"     // it went while the request was under way
	CodeSandboxUnreachable = "sandbox_unreachable" // the request may or may not have arrived
	CodeEndUnconfirmed     = "end_unconfirmed"     // it counts as stopped or removed, but its programs may still run
	CodeSandboxExists      = "sandbox_exists"      // the id is taken
	CodeSandboxDiffers     = "sandbox_differs"     // the caller's sandbox of that id has other settings
	CodeImageUnavailable   = "image_unavailable"   // not on the engine, and it cannot be pulled
	CodeNoCapacity         = "no_capacity"         // no room for another sandbox
	CodePolicyWidened      = "policy_widened"      // a key asked for more than its template gives
	CodeTemplateNotFound   = "template_not_found"
	CodeVariableUnset      = "variable_unset" // ErrorBody.Variables has the names
	CodeSnapshotNotFound   = "snapshot_not_found"
	CodeSnapshotQuota      = "snapshot_quota" // the client has too many snapshots, or too many bytes in them

	CodeInvalidRequest  = "invalid_request"
	CodeUnauthorized    = "unauthorized"
	CodeForbidden       = "forbidden"
	CodeNotFound        = "not_found"
	CodeConflict        = "conflict"
	CodeTooLarge        = "too_large"
	CodeUnsupported     = "unsupported" // the sandbox's agent or runtime cannot do it
	CodeTooManyRequests = "too_many_requests"
	CodeUnavailable     = "unavailable" // worth another try
	CodeInternal        = "internal"
)

// Error is a reply with an error status.
type Error struct {
	Status  int    `json:"-"`     // the HTTP status
	Message string `json:"error"` // a sentence for a person, which may change between versions
	// Code is a stable word for what went wrong. A daemon of release d003581 leaves it out of most errors.
	Code string     `json:"code,omitempty"`
	Path files.Path `json:"path,omitempty"` // the file that it is about, if any
}

// ErrorBody is all the JSON of such a reply. What would keep an Error from being compared is here.
type ErrorBody struct {
	Error
	Variables []string `json:"variables,omitempty"` // with CodeVariableUnset, those that the config file needs
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Is reports whether target is e's code, so that errors.Is(err, files.NotFound) works.
func (e *Error) Is(target error) bool { return e.Code != "" && target == error(files.Code(e.Code)) }
