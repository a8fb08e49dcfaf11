package sandbox

import (
	"regexp"
	"slices"
	"time"

	"sallyport/internal/aio"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
)

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// Spec is spec.Spec.
type Spec = spec.Spec

// Port is spec.Port.
type Port = spec.Port

// phase is how far a sandbox's life has come, as far as the database knows.
type phase string

const (
	phaseCreating   phase = "creating"   // undone if found after a restart
	phaseRestarting phase = "restarting" // stopped again if found after a restart
	phaseStarted    phase = "started"
	phaseStopped    phase = "stopped"
	phaseRemoving   phase = "removing" // finished if found after a restart
)

// document is a sandbox as it is stored. Its JSON is part of the database format.
type document struct {
	ID       string        `json:"id"`
	Instance string        `json:"instance"`
	Created  time.Time     `json:"created"`
	Engine   string        `json:"engine"`
	Phase    phase         `json:"phase"`
	Spec     Spec          `json:"spec"`
	Image    runtime.Image `json:"image"`
	Token    string        `json:"token"`     // the agent's
	LogStart int64         `json:"log_start"` // its records have ids above this
	Exit     *runtime.Exit `json:"exit,omitempty"`
	// Registries are what the image's tools said, for the tool presets.
	Registries readings `json:"registries,omitempty"`

	inspection

	Manifests lasting `json:"manifests,omitzero"`

	RelayToken string    `json:"relay_token"`
	RelayPort  uint16    `json:"relay_port,omitempty"`
	Released   time.Time `json:"released,omitzero"` // by its client
	spare      bool      // of the warm pool

	// What was changed while it ran. It outlasts a reload, which must not undo a revocation.
	Mode          *allowlist.Mode  `json:"mode,omitempty"`
	Revoked       []allowlist.Rule `json:"revoked,omitempty"`
	RevokedGrants []string         `json:"revoked_grants,omitempty"` // of the scope Always
	// Relink means that the sidecar was made for other settings, and must be replaced.
	Relink bool `json:"relink,omitempty"`
}

// network returns the settings in force.
func (d *document) network() config.Network {
	n := d.Spec.Config.Network
	if d.Mode != nil {
		n.Mode = *d.Mode
	}
	if rules := d.toolRules(); len(rules) > 0 {
		n.Allow = slices.Concat(n.Allow, rules)
	}
	if len(d.Revoked) > 0 {
		n.Allow = slices.DeleteFunc(slices.Clone(n.Allow), func(r allowlist.Rule) bool { return slices.Contains(d.Revoked, r) })
	}
	if d.isAIO() {
		n.Quiet = aio.Background()
	}
	return n
}

// reload replaces the settings that the sandbox's file and flags gave it. A secret
// that comes without a value keeps the one that it has.
func (d *document) reload(p config.Policy, digest string) error {
	n, old := p.Network, d.Spec.Config.Network
	d.Spec.Config.Secrets = secret.Pack(d.Spec.Config.Secrets).Fill(p.Secrets)
	if n.Mode != old.Mode {
		d.Mode = nil
	}
	d.Relink = d.Relink || n.Uplink != old.Uplink || n.ProxyImage != old.ProxyImage
	d.Spec.Config.Network, d.Spec.ConfigDigest = n, digest
	// A rule that has left the file is a new one if it comes back.
	given := slices.Concat(n.Allow, d.toolRules())
	d.Revoked = slices.DeleteFunc(slices.Clone(d.Revoked), func(r allowlist.Rule) bool { return !slices.Contains(given, r) })
	if err := d.Spec.Config.Validate(); err != nil {
		return errkind.Invalid.Errorf("%w", err)
	}
	return d.provide()
}

// source names the sandboxes that share grants of the scope Always with this one.
func (d *document) source() string {
	switch {
	case d.spare:
		return "the warm pool"
	case d.Spec.Client != "":
		return "client " + d.Spec.Client
	}
	return d.Spec.ConfigPath
}

// State is what a sandbox is doing.
type State string

// The states. While Reconnecting, a sandbox runs but the launcher has no hold of its sidecar.
// A Released one runs, but its client has parked it.
const (
	Starting     State = "starting"
	Running      State = "running"
	Released     State = "released"
	Reconnecting State = "reconnecting"
	Stopped      State = "stopped"
)

// States lists them all.
var States = []State{Starting, Running, Released, Reconnecting, Stopped}

// Info describes a sandbox. It holds nothing secret.
type Info struct {
	ID          string            `json:"id"`
	Instance    string            `json:"instance"`
	State       State             `json:"state"`
	Runtime     string            `json:"runtime"`
	Image       string            `json:"image"`
	Command     []string          `json:"command"`
	Mode        allowlist.Mode    `json:"mode"`
	Approval    string            `json:"approval"`
	Created     time.Time         `json:"created"`
	ExitCode    *int              `json:"exit_code,omitempty"`
	OutOfMemory bool              `json:"out_of_memory,omitempty"`
	ConfigPath  string            `json:"config_path"`
	Foreground  bool              `json:"foreground"`
	Ports       []Port            `json:"ports,omitempty"`
	AIO         bool              `json:"aio"`
	Client      string            `json:"client,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	// ConfigChanged is set by MarkChanged if the file is no longer what it was made from.
	ConfigChanged    bool `json:"config_changed,omitempty"`
	MaxShellSessions int  `json:"max_shell_sessions,omitempty"`
	MaxBashSessions  int  `json:"max_bash_sessions,omitempty"`
	configDigest     string

	Revision uint64 `json:"revision"`  // grows when its policy changes
	LogStart int64  `json:"log_start"` // its records have ids above this
}
