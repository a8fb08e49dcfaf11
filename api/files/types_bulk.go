package files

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
}

// Totals counts what an archive held.
type Totals struct {
	Entries int   `json:"entries"`
	Bytes   int64 `json:"bytes"`             // of the files' contents
	Skipped int   `json:"skipped,omitempty"` // devices, FIFOs and sockets
}
