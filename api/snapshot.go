package api

import (
	"time"

	"sallyport/api/files"
)

// Snapshot describes a saved copy of a sandbox's /workspace.
type Snapshot struct {
	Name      string       `json:"name"`
	Client    string       `json:"client"`               // its owner
	SandboxID string       `json:"sandbox_id,omitempty"` // empty if it was uploaded
	Created   time.Time    `json:"created"`
	Size      int64        `json:"size"` // of the archive, in bytes
	Contents  files.Totals `json:"contents"`
}

// SnapshotList is the reply to GET /v1/snapshots, oldest first.
type SnapshotList struct {
	Snapshots []Snapshot `json:"snapshots"`
}

// SaveRequest is the body of POST /v1/sandboxes/{id}/snapshots.
type SaveRequest struct {
	Name string `json:"name,omitempty"` // default: the sandbox's id
	User string `json:"user,omitempty"` // who reads the files, as USER[:GROUP]
}

// RestoreRequest is the body of POST /v1/sandboxes/{id}/restore.
type RestoreRequest struct {
	Snapshot string `json:"snapshot"`
	User     string `json:"user,omitempty"` // who writes the files, as USER[:GROUP]
}

// ResumeResult is the reply to POST /v1/sandboxes/{id}/resume.
type ResumeResult struct {
	Sandbox  Sandbox `json:"sandbox"`
	Snapshot string  `json:"snapshot,omitempty"` // what it was made from; empty if it still existed
}
