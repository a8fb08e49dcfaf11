// Package config turns Sallyport's YAML file, and the flags that add to it, into typed
// values. keys.go declares every key. The JSON of Sandbox and Flags is stored, and must
// not change.
package config

import (
	_ "embed"
	"time"

	"sallyport/internal/config/preset"
	"sallyport/internal/proxyconf"
	"sallyport/internal/runtime"
	"sallyport/internal/secret"
)

// Config is a file with its defaults filled in and its $NAMEs resolved.
type Config struct {
	// Path is the absolute path of the file as it was named, links unresolved.
	// It is set for the home's default file even if that does not exist.
	Path     string
	Sandbox  Sandbox
	Launcher Launcher
	// TTL, unless zero, is the lifetime that the chosen template gives a sandbox.
	TTL time.Duration
	// Notes are warnings for the user, each a line that starts with file and
	// line, or with the flag.
	Notes []string
}

// Sandbox describes a sandbox.
type Sandbox struct {
	Runtime         string            `json:"runtime,omitempty"`   // empty for the default; see RuntimeName
	Isolation       string            `json:"isolation,omitempty"` // empty for the default; see IsolationName
	Docker          bool              `json:"docker,omitempty"`    // it has an engine of its own
	Image           string            `json:"image"`
	Profile         string            `json:"profile"`    // how the image is started
	RelayPort       uint16            `json:"relay_port"` // the first to try
	ContainerPrefix string            `json:"container_prefix"`
	Mounts          []Mount           `json:"mounts,omitempty"`
	Environment     map[string]string `json:"environment,omitempty"`
	Resources       Resources         `json:"resources"`
	Seccomp         string            `json:"seccomp"` // "default", "unconfined" or a profile's absolute path
	Network         Network           `json:"network"`
	Tools           Tools             `json:"tools"`
	// Secrets lose their values in JSON; see secret.ValueMap. The launcher gives them placeholders.
	Secrets []secret.Secret `json:"secrets,omitempty"`

	// Setup holds shell commands, whose result on Image is the image that the sandbox runs.
	Setup []string `json:"setup,omitempty"`
	// Rebuild runs them even if that result is cached. Only a flag sets it.
	Rebuild bool   `json:"rebuild,omitempty"`
	Sudo    bool   `json:"sudo,omitempty"`
	Restart string `json:"restart,omitempty"` // RestartAlways, or empty
	// Hide holds patterns of package hide, for every mount of a host path and for a private copy.
	Hide []string `json:"hide,omitempty"`
	// Kubernetes has no effect on another runtime.
	Kubernetes runtime.Pod `json:"kubernetes,omitzero"`
}

// The values of Sandbox.Profile.
const (
	ProfileAuto  = "auto" // ProfileAIO for an image that looks like AIO's
	ProfileAIO   = "aio"
	ProfilePlain = "plain"
)

// Mount is a host path or a named volume in the sandbox.
type Mount = runtime.Mount

// Resources limits what a sandbox may use of the machine.
type Resources = runtime.Resources

// Tools bounds the commands and file operations of the API and of MCP.
type Tools struct {
	// CommandTimeout ends a command that names no timeout. Zero is the agent's default.
	CommandTimeout time.Duration `json:"command_timeout,omitempty"`
	// These cut text for a model, in characters. Zero is off.
	OutputChars  int `json:"output_chars"`
	ReadChars    int `json:"read_chars"`
	ListingChars int `json:"listing_chars"`
	// ExtraPaths are open to the file operations, besides the workspace and the mounts.
	ExtraPaths []string `json:"extra_paths,omitempty"`
	// ExposedPorts, unless empty, are the only ones that can be given a host endpoint.
	ExposedPorts []uint16 `json:"exposed_ports,omitempty"`
}

// Network is a sandbox's policy and how its sidecar reaches the outside.
type Network struct {
	proxyconf.Settings
	// Presets are named here. The static ones' rules are among Allow as well.
	Presets []preset.Name `json:"presets,omitempty"`
	Origins Origins       `json:"origins,omitzero"`

	TemporaryGrantTTL time.Duration `json:"temporary_grant_ttl"`

	Uplink     string `json:"uplink,omitempty"`
	ProxyImage string `json:"proxy_image,omitempty"`
	// UpstreamCAPath is the absolute path of the file that UpstreamCA was read from. It is for display only.
	UpstreamCAPath string `json:"-"`
}

// Launcher configures the daemon.
type Launcher struct {
	Listen        string // HOST:PORT of the UI and API
	PublicURL     string
	HostNames     []string // further names under which the listeners are reached
	TokenFile     string   // the user's own admin token, in place of the home's
	MetricsListen string   // empty for no listener
	NotifyURL     string
	LogRetention  time.Duration
	LogMaxSize    int64 // bytes

	// KeepReady has the daemon keep a keeper and a sidecar ready for the next sandbox.
	KeepReady bool

	Templates      []Template
	Clients        []Client
	ClientsListen  string // empty for no listener
	AdvertiseURL   string
	DeerFlowDir    string
	DeerFlowClaims DeerFlowClaims
	// ThreadDataMounts, unless nil, says whether DeerFlow's threads have their data mounted.
	ThreadDataMounts *bool
	Capacity         Capacity
	Ownership        Ownership
	Kubernetes       Kubernetes
}

// Kubernetes says which cluster the kubernetes runtime uses. Empty fields mean a pod's own
// service account in a pod, and elsewhere what kubectl would use.
type Kubernetes struct {
	Kubeconfig string // an absolute path
	Context    string
	Namespace  string
	// PolicyLease is how long a sidecar lets new connections through after it last heard from the launcher.
	PolicyLease time.Duration
}

// Capacity limits the sandboxes of clients. It never touches one that the user started.
type Capacity struct {
	Replicas       int // zero is unlimited
	Overflow       string
	AcquireTimeout time.Duration
	BurstLimit     int
	IdleTimeout    time.Duration // zero is off
	// HealthCheckSkip is how long after its release a sandbox is reclaimed unchecked.
	HealthCheckSkip time.Duration
	WarmPool        int
}

// What happens to a client's request past Replicas.
const (
	OverflowWait   = "wait"
	OverflowReject = "reject"
	OverflowBurst  = "burst"
)

// Ownership says who may remove a sandbox.
type Ownership struct {
	Type          string // OwnershipMemory or OwnershipRedis
	RedisURL      string
	KeyPrefix     string
	Renewal       time.Duration
	TTLMultiplier float64
}

// The types of Ownership.
const (
	OwnershipMemory = "memory"
	OwnershipRedis  = "redis"
)

// Starter is a commented file to begin with.
//
//go:embed starter.yaml
var Starter []byte

// StarterImage is the image that Starter names.
const StarterImage = "debian:12"

// Schema is the file's JSON Schema, for editors. The loader has the last word.
//
//go:embed config.schema.json
var Schema []byte

// SchemaName is the file in which Starter expects Schema, beside itself.
const SchemaName = "config.schema.json"
