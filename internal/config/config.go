// Package config reads Sallyport's YAML file and the flags that add to it.
// Its types are also what the launcher stores and sends, as JSON.
package config

import (
	"time"

	"sallyport/internal/config/preset"
	"sallyport/internal/proxyconf"
	"sallyport/internal/secret"
)

// Config is a file with its defaults filled in and its $NAMEs resolved.
type Config struct {
	// Path is the absolute path of the file as it was named, links unresolved.
	// It is set for the home's default file even if that does not exist.
	Path     string
	Sandbox  Sandbox
	Launcher Launcher
	// Notes are warnings for the user, each a line that starts with file and
	// line, or with the flag.
	Notes []string
}

// Sandbox describes a sandbox.
type Sandbox struct {
	Runtime         string            `json:"runtime,omitempty"` // empty for RuntimeDocker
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
	// Secrets lose their values in JSON; see secret.Parcel. The launcher gives them placeholders.
	Secrets []secret.Secret `json:"secrets,omitempty"`
}

// The values of Sandbox.Profile.
const (
	ProfileAuto  = "auto" // ProfileAIO for an image that looks like AIO's
	ProfileAIO   = "aio"
	ProfilePlain = "plain"
)

// Mount puts a host path or a named volume into the sandbox.
type Mount struct {
	HostPath      string `json:"host_path,omitempty"` // absolute; empty for a volume
	Volume        string `json:"volume,omitempty"`
	ContainerPath string `json:"container_path"`
	ReadOnly      bool   `json:"read_only,omitempty"`
	// WritableGit leaves the hooks and configuration of mounted repositories writable.
	WritableGit bool `json:"writable_git,omitempty"`
	// Within, if set, is a directory that HostPath must lie in once its links are
	// resolved. No file sets it: it confines a mount that a client asked for.
	Within string `json:"within,omitempty"`
}

// Resources limits what a sandbox may use of the machine.
type Resources struct {
	Memory int64   `json:"memory"` // bytes
	CPUs   float64 `json:"cpus"`
	Pids   int64   `json:"pids"`
	Shm    int64   `json:"shm"` // bytes
}

// Network is a sandbox's policy and how its sidecar reaches the outside.
type Network struct {
	proxyconf.Settings
	// Presets are named here. The static ones' rules are among Allow as well.
	Presets []preset.Name `json:"presets,omitempty"`

	TemporaryGrantTTL time.Duration `json:"temporary_grant_ttl"`

	Uplink     string `json:"uplink,omitempty"`
	ProxyImage string `json:"proxy_image,omitempty"`
	// UpstreamCAPath is the absolute path of the file that UpstreamCA was read from. It is for display only.
	UpstreamCAPath string `json:"-"`
}

// Launcher configures the daemon.
type Launcher struct {
	Listen       string // HOST:PORT of the UI and API
	PublicURL    string
	NotifyURL    string
	LogRetention time.Duration
	LogMaxSize   int64 // bytes

	Clients       []Client
	ClientsListen string // empty for no listener
	AdvertiseURL  string
	DeerFlowDir   string
	// ThreadDataMounts, unless nil, says whether DeerFlow's threads have their data mounted.
	ThreadDataMounts *bool
	Capacity         Capacity
	Ownership        Ownership
}
