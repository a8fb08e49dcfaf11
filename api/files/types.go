// Package files has the requests, results and errors of a sandbox's file operations.
//
// An Error is safe to print. Names and contents are passed on as the sandbox sent them:
// escape them before they reach a terminal, and treat its archives as hostile.
package files

import (
	"encoding/base64"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"
)

// Limits of the operations.
const (
	MaxText       = 16 << 20 // bytes of a read, and of a file that is edited or patched
	MaxImage      = 10_000_000
	MaxResults    = 10_000 // of a listing or a search
	MaxBatchFiles = 1000
	MaxBatchBytes = 32 << 20 // of a batch download
	MaxStream     = 64 << 30
	MaxExclude    = 8 << 10 // bytes of a PackRequest's patterns, as they are in a query
	MaxSnapshot   = 1 << 30 // as it is stored
)

// Data is a file's content in JSON.
type Data struct {
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty"` // Base64, or else the content is text
}

// Base64 is the Encoding of binary Data.
const Base64 = "base64"

// DataOf returns b as text if it is UTF-8 without a NUL, and else in base64.
func DataOf(b []byte) Data {
	if !utf8.Valid(b) || slices.Contains(b, 0) {
		return Data{Content: base64.StdEncoding.EncodeToString(b), Encoding: Base64}
	}
	return Data{Content: string(b)}
}

// Bytes decodes d.
func (d Data) Bytes() ([]byte, error) {
	switch d.Encoding {
	case "", "utf-8":
		return []byte(d.Content), nil
	case Base64:
		b, err := base64.StdEncoding.DecodeString(d.Content)
		if err != nil {
			return nil, &Error{Code: InvalidRequest, Message: "the content is not base64: " + err.Error()}
		}
		return b, nil
	}
	return nil, &Error{Code: InvalidRequest, Message: fmt.Sprintf(`unknown encoding %.40q; give "base64" or "utf-8"`, d.Encoding)}
}

// Reach says how far the paths of a request may lead. It is the query parameter "reach".
type Reach string

// The values of Reach. With either, a relative path starts at the workspace.
const (
	ReachWorkspace Reach = "workspace" // the default: the workspace, the mounts and the extra paths
	ReachSandbox   Reach = "sandbox"   // whatever a command of the request's user could reach
)

// Request names a file. In every request User is whose rights to use, in Docker's
// user[:group] forms, and "" is the sandbox's default user.
type Request struct {
	Path Path   `json:"path"`
	User string `json:"user,omitempty"`
}

// ReadRequest asks for a file, or some lines of it.
type ReadRequest struct {
	Path      Path   `json:"path"`
	StartLine int    `json:"start_line,omitempty"` // from 1
	EndLine   int    `json:"end_line,omitempty"`   // inclusive; 0 is the last
	MaxBytes  int    `json:"max_bytes,omitempty"`  // at most, and by default, MaxText
	User      string `json:"user,omitempty"`
}

// ReadResult has the lines with their endings. A cut never splits a character of a text.
type ReadResult struct {
	Data
	Size      int64 `json:"size"` // of the whole file
	Truncated bool  `json:"truncated"`
}

// The types of an Info.
const (
	TypeFile      = "file"
	TypeDirectory = "directory"
	TypeSymlink   = "symlink"
	TypeOther     = "other"
)

// Info describes a file.
type Info struct {
	Path     Path      `json:"path"`
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Mode     string    `json:"mode"` // permissions in octal, such as "0644"
	Modified time.Time `json:"modified"`
	Target   Path      `json:"target,omitempty"` // of a link
}

// StatRequest asks about a file, or a link itself.
type StatRequest struct {
	Path   Path   `json:"path"`
	Follow bool   `json:"follow,omitempty"` // describe what a link leads to
	User   string `json:"user,omitempty"`
}

// ListRequest asks what is in a directory.
type ListRequest struct {
	Path       Path   `json:"path,omitempty"`        // default: the workspace
	Depth      int    `json:"depth,omitempty"`       // default 2; 1 is its own entries
	MaxResults int    `json:"max_results,omitempty"` // default 500; the shallowest are kept
	User       string `json:"user,omitempty"`
}

// Listing answers a ListRequest or a GlobRequest.
type Listing struct {
	Entries   []Info `json:"entries"`
	Truncated bool   `json:"truncated"` // more exist
}

// DeleteRequest removes a file, a link (never its target) or a directory.
type DeleteRequest struct {
	Path      Path   `json:"path"`
	Recursive bool   `json:"recursive,omitempty"` // else a directory must be empty
	User      string `json:"user,omitempty"`
}

// RenameRequest moves a file, a link (never its target) or a directory.
type RenameRequest struct {
	Path      Path   `json:"path"`
	To        Path   `json:"to"`                  // the new path itself, not a directory to move into. Parents are made
	Overwrite bool   `json:"overwrite,omitempty"` // replace a file with a file, or an empty directory with a directory
	User      string `json:"user,omitempty"`
}

// MkdirRequest makes a directory and its parents, unless it exists.
type MkdirRequest struct {
	Path Path   `json:"path"`
	Mode string `json:"mode,omitempty"` // default "0755"
	User string `json:"user,omitempty"`
}

// WriteRequest says where a stream goes. Parents are made.
type WriteRequest struct {
	Path   Path   `json:"path"`
	Append bool   `json:"append,omitempty"`
	Mode   string `json:"mode,omitempty"` // default: as it is, or "0644"
	User   string `json:"user,omitempty"`
}

// WriteResult counts what was written.
type WriteResult struct {
	Bytes int64 `json:"bytes"`
}

// CreateRequest makes a file and its parents, and refuses one that exists.
type CreateRequest struct {
	Path Path `json:"path"`
	Data
	Mode string `json:"mode,omitempty"` // default "0644"
	User string `json:"user,omitempty"`
}

// EditRequest replaces a string, keeping the file's mode and line endings.
type EditRequest struct {
	Path       Path   `json:"path"`
	OldString  string `json:"old_string"`
	NewString  string `json:"new_string"`
	ReplaceAll bool   `json:"replace_all,omitempty"` // else there must be exactly one match
	User       string `json:"user,omitempty"`
}

// EditResult counts the replacements.
type EditResult struct {
	Replacements int `json:"replacements"`
}

// PatchRequest changes files in OpenAI's apply_patch format. It has one of Patch and Operations.
type PatchRequest struct {
	Patch      string           `json:"patch,omitempty"` // from "*** Begin Patch" to "*** End Patch"
	Operations []PatchOperation `json:"operations,omitempty"`
	User       string           `json:"user,omitempty"`
}

// The types of a PatchOperation.
const (
	CreateFile = "create_file"
	UpdateFile = "update_file"
	DeleteFile = "delete_file"
)

// PatchOperation is what a patch does to one file.
type PatchOperation struct {
	Type   string `json:"type"`
	Path   Path   `json:"path"`
	Diff   string `json:"diff,omitempty"`
	MoveTo Path   `json:"move_to,omitempty"` // with UpdateFile
}

// PatchResult lists the operations that were done, without their diffs.
type PatchResult struct {
	Applied []PatchOperation `json:"applied"`
}

// GlobRequest looks for paths. A pattern without a slash matches names at any depth.
// Any other is relative to Path, and ** in it spans directories.
type GlobRequest struct {
	Path        Path   `json:"path,omitempty"` // default: the workspace
	Pattern     string `json:"pattern"`
	IncludeDirs bool   `json:"include_dirs,omitempty"`
	MaxResults  int    `json:"max_results,omitempty"` // default 200
	User        string `json:"user,omitempty"`
}

// GrepRequest looks for lines, in text files of up to 1 MiB.
type GrepRequest struct {
	Path       Path   `json:"path,omitempty"` // a directory or a file; default: the workspace
	Pattern    string `json:"pattern"`        // RE2 syntax
	Literal    bool   `json:"literal,omitempty"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Glob       string `json:"glob,omitempty"`        // which files, as in a GlobRequest
	MaxResults int    `json:"max_results,omitempty"` // default 100
	User       string `json:"user,omitempty"`
}

// GrepResult answers a GrepRequest.
type GrepResult struct {
	Matches   []Match `json:"matches"`
	Truncated bool    `json:"truncated"` // more exist
}

// Match is a matching line, cut at 200 characters.
type Match struct {
	Path Path   `json:"path"`
	Line int    `json:"line"` // from 1
	Text string `json:"text"`
}

// Image is a picture to show to a model.
type Image struct {
	MIMEType string `json:"mime_type"`
	Data     []byte `json:"data"`
}

// File is a file to write. Parents are made.
type File struct {
	Path Path `json:"path"`
	Data
	Mode string `json:"mode,omitempty"` // default: as it is, or "0644"
}

// UploadRequest writes several files. One that fails does not stop the others.
type UploadRequest struct {
	Files []File `json:"files"`
	User  string `json:"user,omitempty"`
}

// UploadResult has an entry for each file, in the same order.
type UploadResult struct {
	Files []Uploaded `json:"files"`
}

// Uploaded is the outcome for one file.
type Uploaded struct {
	Path  Path   `json:"path"`
	Error *Error `json:"error,omitempty"`
}

// DownloadRequest reads several files. One that fails does not stop the others.
type DownloadRequest struct {
	Paths []Path `json:"paths"`
	User  string `json:"user,omitempty"`
}

// DownloadResult has an entry for each path, in the same order.
type DownloadResult struct {
	Files []Downloaded `json:"files"`
}

// Downloaded is the outcome for one file.
type Downloaded struct {
	Path Path `json:"path"`
	Data
	Error *Error `json:"error,omitempty"`
}

// Manifest is what to put in place in a sandbox. It adds to earlier ones, and may be
// repeated. The agent forgets Environment and Ephemeral when the sandbox restarts.
type Manifest struct {
	Directories []Directory       `json:"directories,omitempty"`
	Files       []File            `json:"files,omitempty"`
	Environment map[string]string `json:"environment,omitempty"` // for commands and shells that start later
	// Ephemeral paths, which need not exist, are left out of a snapshot and left alone by a restore.
	Ephemeral []Path `json:"ephemeral,omitempty"`
	User      string `json:"user,omitempty"`
}

// Directory is a directory to make.
type Directory struct {
	Path Path   `json:"path"`
	Mode string `json:"mode,omitempty"` // default: as it is, or "0755"
}

// SnapshotRequest asks for the workspace as a tar.
type SnapshotRequest struct {
	Gzip bool   `json:"gzip,omitempty"`
	User string `json:"user,omitempty"`
}

// RestoreRequest goes with a snapshot that is to replace the workspace.
type RestoreRequest struct {
	User string `json:"user,omitempty"`
}

// PackRequest asks for a file or directory as a tar, whose one top entry it is.
type PackRequest struct {
	Path   Path   `json:"path"`
	Follow bool   `json:"follow,omitempty"` // if Path is a link, pack what it leads to
	User   string `json:"user,omitempty"`
	// Contents packs the entries of the directory Path, with no top entry.
	Contents bool `json:"contents,omitempty"`
	// Exclude leaves out what matches, and all below it. The patterns are as in a GlobRequest.
	// It is a pointer so that requests stay comparable; Excluding sets it.
	Exclude *[]string `json:"exclude,omitempty"`
}

// Excluding returns r with patterns as its Exclude.
func (r PackRequest) Excluding(patterns ...string) PackRequest {
	r.Exclude = &patterns
	return r
}

// Excluded returns the patterns of Exclude, if there are any.
func (r PackRequest) Excluded() []string {
	if r.Exclude == nil {
		return nil
	}
	return *r.Exclude
}

// UnpackRequest says where a tar goes.
//
// Without Name, its entries go into the directory Path, which is made if need be.
// With Name it has one top entry, which is placed as cp would place a file of that
// name: inside Path if that is a directory, and else at Path. A Name of "." puts a
// directory's contents in Path.
type UnpackRequest struct {
	Path Path   `json:"path"`
	Name Path   `json:"name,omitempty"`
	User string `json:"user,omitempty"`
	// Owners gives new files the tar's numeric owners, and fails if User may not. Without it they are User's.
	Owners bool `json:"owners,omitempty"`
}

// Totals counts what an archive held.
type Totals struct {
	Entries int   `json:"entries"`
	Bytes   int64 `json:"bytes"`             // of the files' contents
	Skipped int   `json:"skipped,omitempty"` // devices, FIFOs and sockets
}
