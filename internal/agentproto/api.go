package agentproto

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"sallyport/api/commands"
	"sallyport/internal/agentproto/wire"
)

// CommandsPrefix starts the agent's command routes. The types are those of package
// commands, and a failure is a commands.Error.
//
//	POST   exec                    ExecRequest       Result
//	POST   exec/stream             ExecRequest       an Event a line
//	POST   run_bash                RunBashRequest    Result
//	POST   run_python              RunPythonRequest  Result
//	GET    activity                                  Activity
//	GET    level                                     Level
//	GET    processes                                 ProcessList
//	POST   processes/{id}/stdin    WriteRequest      Result
//	PUT    processes/{id}/stdin    bytes             StdinResult
//	POST   processes/{id}/resize   ResizeRequest
//	POST   processes/{id}/signal   SignalRequest
//	POST   processes/{id}/stop     StopRequest       Result
//	GET    processes/{id}/stream                     an Event a line
//	DELETE processes/{id}
const CommandsPrefix = "/v1/ext/"

var processID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// IsProcessID reports whether id has the form of a process's or a Command's id.
func IsProcessID(id string) bool { return processID.MatchString(id) }

// CommandErrorf returns a commands.Error with a formatted message.
func CommandErrorf(code commands.Code, format string, args ...any) *commands.Error {
	return &commands.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// UnknownProcess returns the error for an id that names no process.
func UnknownProcess(id string) *commands.Error {
	return CommandErrorf(commands.CodeUnknownProcess, "no process has the id %.64q: it never existed, or its exit code has been collected, or its result is no longer kept", id)
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// IsVariableName reports whether a shell can use name for an environment variable.
func IsVariableName(name string) bool { return variableName.MatchString(name) }

// The agent's file routes, below FilesPrefix. The types are those of package files, and a
// failure is a files.Error with its Code's status.
//
//	POST read, stat, list, delete, mkdir, create, edit, patch,   JSON both ways
//	     glob, grep, image, upload, download, manifest
//	GET, PUT content    a file's bytes         the request's fields are in the query
//	GET, PUT tar        a file or directory
//	GET, PUT snapshot   the workspace
const (
	FilesPrefix = "/v1/ext/files/"
	// CopyRoute is tar without the confinement. Only an admin's requests reach wire.Prefix.
	CopyRoute = wire.Prefix + "files/tar"

	// EncodingHeader, set to files.Base64, asks for all content in base64. As text, a control
	// character takes six bytes of JSON. An agent that ignores it stays within three for each byte.
	EncodingHeader = "Sallyport-Encoding"
	// ErrorTrailer holds the Error that ended a tar after its reply had begun.
	ErrorTrailer = "Sallyport-Error"
	// TotalsHeader holds the Totals that a tar is expected to have.
	TotalsHeader = "Sallyport-Totals"
)

// ImageType returns the MIME type of a PNG, JPEG, GIF, WebP or BMP picture, or else "".
func ImageType(data []byte) string {
	kind := http.DetectContentType(data)
	if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"}, kind) {
		return kind
	}
	return ""
}

// SkippedDirs hold version control data, installed dependencies and caches. A search skips
// them below its root, but may start in one.
var SkippedDirs = strings.Fields(`.git .hg .svn .bzr node_modules .next .nuxt .turbo .venv venv site-packages __pycache__
	.tox .nox .eggs .cache .mypy_cache .pytest_cache .ruff_cache`)
