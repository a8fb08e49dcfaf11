// Package aiotypes has the results and errors of the AIO sandbox's HTTP API that package
// client/aio returns. The sandbox chooses every value in them.
package aiotypes

import "fmt"

// APIError is a reply with a status other than 200, or one that reports a
// failure. A failed file operation is a *FileError instead.
type APIError struct {
	Route   string
	Status  int
	Message string // chosen by the sandbox
}

// Error quotes the message, since a sandbox chose it.
func (e *APIError) Error() string {
	if e.Message == "" {
		return fmt.Sprintf("%s: status %d", e.Route, e.Status)
	}
	return fmt.Sprintf("%s: status %d: %.300q", e.Route, e.Status, e.Message)
}

// FileInfo is one entry of a listing or a glob. A glob leaves out Permissions
// and Extension.
type FileInfo struct {
	Name         string `json:"name"`
	Path         string `json:"path"`
	IsDirectory  bool   `json:"is_directory"`
	Size         *int64 `json:"size,omitempty"`
	ModifiedTime string `json:"modified_time,omitempty"`
	Permissions  string `json:"permissions,omitempty"`
	Extension    string `json:"extension,omitempty"`
}

// GrepMatch is one matching line. LineNumber counts from 1.
type GrepMatch struct {
	File          string   `json:"file"`
	LineNumber    int      `json:"line_number"`
	LineContent   string   `json:"line_content"`
	ContextBefore []string `json:"context_before,omitempty"`
	ContextAfter  []string `json:"context_after,omitempty"`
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

// SandboxInfo describes a sandbox.
type SandboxInfo struct {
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
