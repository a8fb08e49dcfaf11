package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"sallyport/internal/agent"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
)

// MainCommand is the agent's id for a sandbox's main command.
const MainCommand = "main"

// Kinds of error, for errors.Is.
var (
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("conflict")
	ErrInvalid     = errors.New("invalid")
	ErrUnavailable = errors.New("unavailable")
)

type kindError struct {
	kind error
	error
}

func (e kindError) Is(target error) bool { return target == e.kind }
func (e kindError) Unwrap() error        { return e.error }

func errorf(kind error, format string, args ...any) error {
	return kindError{kind, fmt.Errorf(format, args...)}
}

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// Spec is everything that a caller decides about a sandbox, with its file, its
// flags and its variables already resolved.
type Spec struct {
	Config     config.Sandbox `json:"config"`
	ConfigPath string         `json:"config_path"`
	// Flags are those that shaped the policy, kept so that a reload can apply them again.
	Flags config.Flags `json:"flags"`

	Command []string      `json:"command,omitempty"` // empty for the image's own
	Dir     string        `json:"dir,omitempty"`
	User    string        `json:"user,omitempty"`
	Caller  *agent.Caller `json:"caller,omitempty"`
	Ports   []Port        `json:"ports,omitempty"`

	// A Foreground sandbox belongs to the command that made it, and goes when that ends.
	Foreground bool        `json:"foreground,omitempty"`
	Terminal   *agent.Size `json:"terminal,omitempty"`
	// Attended means that a person sees that command's notices, and can answer a prompt.
	Attended bool `json:"attended,omitempty"`
}

// Port leads from the host's loopback to the sandbox's.
type Port struct {
	Host    uint16 `json:"host"` // 0 asks for a free one
	Sandbox uint16 `json:"sandbox"`
}

func (s Spec) validate() error {
	if err := s.Config.Validate(); err != nil {
		return errorf(ErrInvalid, "%w", err)
	}
	if !filepath.IsAbs(s.ConfigPath) {
		return errorf(ErrInvalid, "the config path %q is not absolute", s.ConfigPath)
	}
	return nil
}

// launch returns how the agent is to run commands, and the main one.
func (s Spec) launch(image Image) (agent.Defaults, agent.Command, error) {
	defaults := agent.Defaults{User: s.User, Dir: s.Dir}
	writable := func(m config.Mount) bool { return m.HostPath != "" && !m.ReadOnly }
	switch {
	case s.User != "":
	case s.Caller == nil || !slices.ContainsFunc(s.Config.Mounts, writable):
		defaults.User = image.User
	case !image.Rootless: // on a rootless engine the caller is root, the default
		defaults.Caller = s.Caller
	}
	if defaults.Dir == "" {
		defaults.Dir = image.WorkingDir
	}

	command := s.Command
	if len(command) == 0 {
		command = slices.Concat(image.Entrypoint, image.Cmd)
	}
	if len(command) == 0 {
		return defaults, agent.Command{}, errorf(ErrInvalid, "the image %s has no command of its own; give one after --", s.Config.Image)
	}
	return defaults, agent.Command{ID: MainCommand, Main: true, Detached: !s.Foreground, Args: command, Terminal: s.Terminal}, nil
}

// phase is how far a sandbox's life has come, as far as the database knows.
type phase string

const (
	phaseCreating phase = "creating" // undone if found after a restart
	phaseStarted  phase = "started"
	phaseStopped  phase = "stopped"
	phaseRemoving phase = "removing" // finished if found after a restart
)

// document is a sandbox as it is stored. Its JSON is part of the database format.
type document struct {
	ID       string    `json:"id"`
	Instance string    `json:"instance"`
	Created  time.Time `json:"created"`
	Engine   string    `json:"engine"`
	Phase    phase     `json:"phase"`
	Spec     Spec      `json:"spec"`
	Image    Image     `json:"image"`
	Token    string    `json:"token"`     // the agent's
	LogStart int64     `json:"log_start"` // its records have ids above this
	Exit     *Exit     `json:"exit,omitempty"`

	// What was changed while it ran. It outlasts a reload, which must not undo a revocation.
	Mode          *allowlist.Mode  `json:"mode,omitempty"`
	Revoked       []allowlist.Rule `json:"revoked,omitempty"`
	RevokedGrants []string         `json:"revoked_grants,omitempty"` // of the scope Always
}

// network returns the settings in force.
func (d *document) network() config.Network {
	n := d.Spec.Config.Network
	if d.Mode != nil {
		n.Mode = *d.Mode
	}
	if len(d.Revoked) > 0 {
		n.Allow = slices.DeleteFunc(slices.Clone(n.Allow), func(r allowlist.Rule) bool { return slices.Contains(d.Revoked, r) })
	}
	return n
}

// State is what a sandbox is doing.
type State string

// The states. While Reconnecting, a sandbox runs but the launcher has no hold of its sidecar.
const (
	Starting     State = "starting"
	Running      State = "running"
	Reconnecting State = "reconnecting"
	Stopped      State = "stopped"
)

// Info describes a sandbox. It holds nothing secret.
type Info struct {
	ID          string         `json:"id"`
	Instance    string         `json:"instance"`
	State       State          `json:"state"`
	Image       string         `json:"image"`
	Command     []string       `json:"command"`
	Mode        allowlist.Mode `json:"mode"`
	Approval    string         `json:"approval"`
	Created     time.Time      `json:"created"`
	ExitCode    *int           `json:"exit_code,omitempty"`
	OutOfMemory bool           `json:"out_of_memory,omitempty"`
	ConfigPath  string         `json:"config_path"`
	Foreground  bool           `json:"foreground"`
	Ports       []Port         `json:"ports,omitempty"`
	Revision    uint64         `json:"revision"`  // grows when its policy changes
	LogStart    int64          `json:"log_start"` // its records have ids above this
}
