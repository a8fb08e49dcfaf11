package api

import "sallyport/api/files"

// The codes of errors about snapshots. Packages commands and files define the other codes.
const (
	CodeSnapshotNotFound = "snapshot_not_found"
	CodeSnapshotQuota    = "snapshot_quota" // the client has too many snapshots, or too many bytes in them
)

// Error is a reply with an error status.
type Error struct {
	Status  int    `json:"-"`     // the HTTP status
	Message string `json:"error"` // a sentence for a person, which may change between versions
	// Code is a stable word for what went wrong with a command, a file, a snapshot or an answer.
	Code string     `json:"code,omitempty"`
	Path files.Path `json:"path,omitempty"` // the file that it is about, if any
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Is reports whether target is e's code, so that errors.Is(err, files.NotFound) works.
func (e *Error) Is(target error) bool { return e.Code != "" && target == error(files.Code(e.Code)) }
