package api

import "time"

// Life is one sandbox, from its creation to its removal. Several may have had the same id.
type Life struct {
	SandboxID string `json:"sandbox_id"`
	// Instance is empty for a sandbox of which the log has only records, as an earlier release left them.
	Instance string    `json:"instance"`
	Client   string    `json:"client,omitempty"`
	Image    string    `json:"image,omitempty"`
	Runtime  string    `json:"runtime,omitempty"`
	Project  string    `json:"project,omitempty"` // shown only to the admin
	Agent    string    `json:"agent,omitempty"`
	Created  time.Time `json:"created,omitzero"`
	Removed  time.Time `json:"removed,omitzero"`
	State    State     `json:"state,omitempty"` // empty once it is gone
}

// LifeList is the reply to GET /v1/reports.
type LifeList struct {
	Lives []Life `json:"lives"` // the newest first
	More  bool   `json:"more"`
}

// Report says what a sandbox could read and what can have left it. Much of its text comes from
// the sandbox. A client is not told the host's paths, nor who answered.
type Report struct {
	Life
	Access  []Access       `json:"access"`
	Secrets []ReportSecret `json:"secrets"`

	Hosts []ReportHost `json:"hosts"` // what it contacted, by most sent
	// OthersAtMost is AtMost for any host that is neither among Hosts nor has an upload limit of its own.
	OthersAtMost *int64        `json:"others_at_most"`
	UploadLimits []UploadLimit `json:"upload_limits"`

	Refusals []ReportRefusal `json:"refusals"` // by most refused
	// Decisions are the answers to prompts, the changes of policy, and the remembered answers that
	// it had from other sandboxes, whose Reason is "remembered". They are in order.
	Decisions []Record `json:"decisions"`
	// Events are its starts, its exits, its latest commands and its removal, in order.
	Events []Record `json:"events"`

	Gaps []Record `json:"gaps"`
	// Notes are sentences for a person, on what else the report lacks.
	Notes []string `json:"notes"`
}

// AccessKind says what an Access gives.
type AccessKind string

// The kinds of access. Each is also the Reason of a record of kind RecordMount.
const (
	AccessMount     AccessKind = "mount"     // Source is a path of the host
	AccessVolume    AccessKind = "volume"    // Source is its name, followed by any sub-path
	AccessCopy      AccessKind = "copy"      // Path holds a private copy of the folder Source
	AccessSSHAgent  AccessKind = "ssh_agent" // it could sign with the keys at the socket Source
	AccessHostPort  AccessKind = "host_port" // Source is a port on the host's loopback
	AccessVariables AccessKind = "variables" // Detail names variables whose values it was given
)

// Access is something of the host's that a sandbox could read or use, at some time in its life.
type Access struct {
	Kind     AccessKind `json:"kind"`
	Source   string     `json:"source,omitempty"`
	Path     string     `json:"path,omitempty"` // in the sandbox
	Writable bool       `json:"writable,omitempty"`
	Detail   string     `json:"detail,omitempty"` // such as what was hidden
}

// ReportSecret is a secret that a sandbox could use, but not read.
type ReportSecret struct {
	Env   string   `json:"env"`
	Hosts []string `json:"hosts"`
}

// ReportHost sums the traffic that reached one host. Amounts are in bytes.
type ReportHost struct {
	Host        string   `json:"host"`        // empty for those of a flood of names, together
	Ports       []uint16 `json:"ports"`       // none if only DNS was asked
	Connections int64    `json:"connections"` // and requests, open ones too
	// Sent is what was counted, with the names that went to a DNS server or a parent proxy.
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
	// AtMost is the most that the host can have been sent. It is null if there is no bound, as
	// after a gap in a sandbox without upload limits.
	AtMost  *int64 `json:"at_most"`
	Flagged int64  `json:"flagged,omitempty"` // requests with a placeholder where its secret may not go
}

// ReportRefusal counts what was refused for one reason.
type ReportRefusal struct {
	Host   string `json:"host"` // empty for packets, and for those of a flood of names
	Port   uint16 `json:"port"`
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	Detail string `json:"detail,omitempty"` // of the last
}
