// Package aio holds what Sallyport knows about the AIO sandbox: the shapes of
// its HTTP API, a client for that API, and the launch profile of its image.
//
// In the protocol types a pointer marks a field whose absence differs from its
// zero value. A slice or map without omitempty must not be nil in a reply,
// because AIO's SDKs expect a list or an object there.
package aio

import "fmt"

// Envelope wraps every JSON reply. A failed file operation has HTTP status 200,
// Success false and a FileError as its Data.
type Envelope[T any] struct {
	Success bool    `json:"success"`
	Message string  `json:"message"`
	Data    T       `json:"data"`
	Hint    *string `json:"hint"`
}

// MessageOK is the Message of a successful reply.
const MessageOK = "Operation successful"

// MessageSessionNotFound is the Message of the 404 for an unknown shell.
// Clients match it to tell a lost shell from a missing route.
const MessageSessionNotFound = "Session not found"

// ValidationError is the body of a 422 reply.
type ValidationError struct {
	Detail []ValidationDetail `json:"detail"`
}

// ValidationDetail describes one invalid field. Loc is its path, as strings
// and list indexes, such as ["body", "command"].
type ValidationDetail struct {
	Loc  []any  `json:"loc"`
	Msg  string `json:"msg"`
	Type string `json:"type"`
}

// FileErrorType classifies a FileError.
type FileErrorType string

// The kinds of FileError.
const (
	FileNotFound         FileErrorType = "not_found"
	FilePermissionDenied FileErrorType = "permission_denied"
	FileInvalidTarget    FileErrorType = "invalid_target"
	FileAlreadyExists    FileErrorType = "already_exists"
	FileInvalidPath      FileErrorType = "invalid_path"
	FileReadOnly         FileErrorType = "read_only_filesystem"
	FileNoSpace          FileErrorType = "no_space_left"
	FileDecodeError      FileErrorType = "decode_error"
	FileIOError          FileErrorType = "io_error"
)

// FileError is the Data of a failed file operation.
type FileError struct {
	Path          string        `json:"path"`
	Operation     string        `json:"operation"`
	Message       string        `json:"message"`
	ErrorType     FileErrorType `json:"error_type"`
	Retryable     bool          `json:"retryable"`
	Errno         int           `json:"errno,omitempty"`
	ErrnoName     string        `json:"errno_name,omitempty"`
	ExceptionType string        `json:"exception_type,omitempty"`
}

// Error quotes the fields, since a sandbox chose them.
func (e *FileError) Error() string {
	return fmt.Sprintf("file %.200q: %.300q", e.Path, e.Message)
}

// SandboxInfo is the whole reply to GET /v1/sandbox, whose own fields sit
// beside those of the envelope. Data is a description in prose.
type SandboxInfo struct {
	Envelope[string]
	HomeDir   string        `json:"home_dir"`
	Workspace string        `json:"workspace,omitempty"`
	Version   string        `json:"version"`
	Detail    SandboxDetail `json:"detail"`
}

// SandboxDetail describes the system and the tools installed on it.
type SandboxDetail struct {
	System  SystemEnv      `json:"system"`
	Runtime RuntimeEnv     `json:"runtime"`
	Utils   []ToolCategory `json:"utils"`
}

// SystemEnv describes the operating system and the user that commands run as.
type SystemEnv struct {
	OS            string   `json:"os"`
	OSVersion     string   `json:"os_version"`
	Arch          string   `json:"arch"`
	User          string   `json:"user"`
	HomeDir       string   `json:"home_dir"`
	Workspace     string   `json:"workspace,omitempty"`
	Timezone      string   `json:"timezone"`
	OccupiedPorts []string `json:"occupied_ports"`
}

// RuntimeEnv lists the installed interpreters.
type RuntimeEnv struct {
	Python []ToolSpec `json:"python"`
	NodeJS []ToolSpec `json:"nodejs"`
}

// ToolSpec describes one interpreter.
type ToolSpec struct {
	Ver   string   `json:"ver,omitempty"`
	Bin   string   `json:"bin,omitempty"`
	Alias []string `json:"alias,omitempty"`
}

// ToolCategory groups installed programs.
type ToolCategory struct {
	Category string          `json:"category"`
	Tools    []AvailableTool `json:"tools"`
}

// AvailableTool names an installed program.
type AvailableTool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}
