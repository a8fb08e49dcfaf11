package store

import (
	"time"

	"sallyport/api/files"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/ca"
	"sallyport/internal/config/preset"
	"sallyport/internal/proxyconf"
	"sallyport/internal/record"
	"sallyport/internal/spec"
)

// The JSON of the types in this file is the databases' format, which testdata pins with
// everything that they contain. A field may be added. Any other change needs a migration.

// Sandbox is a sandbox as it is stored.
type Sandbox struct {
	ID       string    `json:"id"`
	Instance string    `json:"instance"`
	Created  time.Time `json:"created"`
	Endpoint string    `json:"engine"` // of its runtime, when it was made
	// Home is the path of the home that it belongs to, by which a copy of that home knows to leave it alone.
	Home  string `json:"home,omitempty"`
	Phase Phase  `json:"phase"`
	// Spec names the runtime. It holds the secrets' values, which its JSON leaves out.
	Spec       spec.Spec `json:"spec"`
	Image      Image     `json:"image"`
	AgentToken string    `json:"token"`
	LogStart   int64     `json:"log_start"` // its records have ids above this
	Exit       *Exit     `json:"exit,omitempty"`
	// SetupImage, unless empty, is what the spec's setup made of the spec's image, and is run in its place.
	SetupImage string `json:"setup_image,omitempty"`
	// ForImage marks the sandbox in which such an image is being made.
	ForImage bool `json:"for_image,omitempty"`
	// Held means that someone has stopped it since its last start, so nothing restarts it unasked.
	Held bool `json:"held,omitempty"`
	// Removal is why it is being removed, in the phase Removing.
	Removal Cause `json:"removal,omitzero"`
	// Sidecars is how many the log has known for it, at least. A log that knows fewer is an older one.
	Sidecars int64 `json:"sidecars,omitempty"`
	// Tools holds what the image's package managers said of their registries.
	Tools map[preset.Name]Tool `json:"registries,omitempty"`

	// Placeholders and Authorities only grow, since running programs keep what they were given.
	Placeholders map[string]string `json:"placeholders,omitempty"` // by the secrets' names
	Authorities  []ca.Authority    `json:"authorities,omitempty"`
	// Prefixes are those that each placeholder has been given out with, the current one last.
	Prefixes map[string][]string `json:"prefixes,omitempty"`

	Manifests Manifests `json:"manifests,omitzero"`

	RelayToken string    `json:"relay_token"`
	RelayPort  uint16    `json:"relay_port,omitempty"`
	Released   time.Time `json:"released,omitzero"` // by its client

	// These were changed while it ran. They outlast a reload, which must not undo a revocation.
	Mode          *allowlist.Mode  `json:"mode,omitempty"`
	Revoked       []allowlist.Rule `json:"revoked,omitempty"`
	RevokedGrants []string         `json:"revoked_grants,omitempty"` // of the scope Always
	// Pulled is when a sandbox that was new had its image. Its lifetime does not count before that.
	Pulled time.Time `json:"pulled,omitzero"`
	// TTL, if set, replaces the spec's, and Untied undoes its Tied.
	TTL    *time.Duration `json:"ttl,omitempty"`
	Untied bool           `json:"untied,omitempty"`
	// Relink means that the sidecar was made for other settings, and must be replaced.
	Relink bool `json:"relink,omitempty"`
	// PolicyLease is the longest lease that its sidecar may have, or 0 if that needs none.
	PolicyLease time.Duration `json:"policy_lease,omitempty"`

	// Uploads has the accounts of its upload limits, also of those that a reload has taken away.
	Uploads map[string]proxyconf.UploadAccount `json:"uploads,omitempty"`
}

// Phase tells the next launcher how far a sandbox's life has come.
type Phase string

// The phases.
const (
	Creating   Phase = "creating"
	Restarting Phase = "restarting"
	Started    Phase = "started"
	Stopped    Phase = "stopped"
	Removing   Phase = "removing"
)

// Image is a stored runtime.Image.
type Image struct {
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
	Rootless   bool     `json:"rootless,omitempty"`
}

// Exit is a stored runtime.Exit.
type Exit struct {
	Code        int    `json:"code"`
	OutOfMemory bool   `json:"out_of_memory,omitempty"`
	Cause       string `json:"cause,omitempty"`
	Detail      string `json:"detail,omitempty"`
}

// Cause is a stored sandbox.Cause.
type Cause struct {
	Reason string `json:"reason"`
	By     string `json:"by"`
	Detail string `json:"detail,omitempty"`
}

// Tool is what one package manager in an image said of its registries.
type Tool struct {
	Rules   []allowlist.Rule `json:"rules,omitempty"`
	Skipped int              `json:"skipped,omitempty"` // registries that gave no rule
	Missing bool             `json:"missing,omitempty"` // the image has no such tool
	Failure string           `json:"failure,omitempty"` // in our words, never the tool's
}

// Manifests is the part of a sandbox's manifests that its agent forgets at a restart.
type Manifests struct {
	Environment map[string]string `json:"environment,omitempty"`
	Ephemeral   []files.Path      `json:"ephemeral,omitempty"`
}

// storedGrant is converted to and from an approval.Grant, so a new field there does not
// compile until it has a place in the format.
type storedGrant struct {
	ID   string         `json:"id"`
	Rule allowlist.Rule `json:"rule"`
	allowlist.Action
	Allow     bool           `json:"allow"`
	Scope     approval.Scope `json:"scope"`
	SandboxID string         `json:"sandbox_id,omitempty"`
	Source    string         `json:"source,omitempty"`
	Created   time.Time      `json:"created"`
	Expires   time.Time      `json:"expires,omitzero"`
	By        string         `json:"by"`
}

// storedRecord is the same for a record.Record.
type storedRecord struct {
	ID         int64       `json:"id,omitempty"`
	Time       time.Time   `json:"time"`
	SandboxID  string      `json:"sandbox_id"`
	Kind       record.Kind `json:"kind"`
	Host       string      `json:"host"`
	Port       uint16      `json:"port"`
	Verdict    string      `json:"verdict"`
	Reason     string      `json:"reason"`
	Rule       string      `json:"rule"`
	BytesUp    int64       `json:"bytes_up"`
	BytesDown  int64       `json:"bytes_down"`
	Protocol   string      `json:"protocol,omitempty"`
	Address    string      `json:"address,omitempty"`
	Method     string      `json:"method,omitempty"`
	Path       string      `json:"path,omitempty"`
	Status     int         `json:"status,omitempty"`
	DurationMS int64       `json:"duration_ms,omitempty"`
	Error      string      `json:"error,omitempty"`
	Detail     string      `json:"detail,omitempty"`
	Flagged    bool        `json:"flagged,omitempty"`
	Count      int64       `json:"count,omitempty"`
	By         string      `json:"by,omitempty"`
	Open       bool        `json:"open,omitempty"`
	ExitCode   *int        `json:"exit_code,omitempty"`
}
