// Package spec describes a sandbox that someone asks for. The command line builds a
// Spec, and the daemon checks it, makes the sandbox and stores it.
package spec

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"sallyport/internal/agentproto"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
)

// Spec is everything that a caller decides about a sandbox, with its file, its
// flags and its variables already resolved.
type Spec struct {
	Config     config.Sandbox `json:"config"`
	ConfigPath string         `json:"config_path"`
	// ConfigDigest is config.Digest of that file when it was read.
	ConfigDigest string `json:"config_digest,omitempty"`
	// Layers were read after that file, and are kept so that a reload can read them again.
	Layers []config.Layer `json:"layers,omitempty"`
	// Flags are those that shaped the policy, kept so that a reload can apply them again.
	Flags config.Flags `json:"flags"`
	Asked Asked        `json:"asked,omitzero"`

	Command []string           `json:"command,omitempty"` // empty for the image's own
	Dir     string             `json:"dir,omitempty"`
	User    string             `json:"user,omitempty"`
	Caller  *agentproto.Caller `json:"caller,omitempty"`
	Ports   []Port             `json:"ports,omitempty"`
	// Entrypoint says whether Command goes through the image's entrypoint. If nil it does
	// not, and the user is told.
	Entrypoint *bool `json:"entrypoint,omitempty"`
	// Authors say who the caller is to git, in each writable host mount.
	Authors []agentproto.Author `json:"authors,omitempty"`
	// SSHAgent, unless empty, is the socket of the caller's ssh-agent, which is forwarded.
	SSHAgent string `json:"ssh_agent,omitempty"`

	// Project is the folder of the project that the sandbox works on, and Agent names its recipe.
	Project string `json:"project,omitempty"`
	Agent   string `json:"agent,omitempty"`
	// Seed is what that agent is to find. It may hold the user's files, and is never stored.
	Seed agentproto.Seed `json:"-"`
	// CopyOf, unless empty, is the folder of which the workspace is a private copy.
	CopyOf string `json:"copy_of,omitempty"`
	// Session gives the main command a terminal that outlasts whoever is attached to it.
	Session bool `json:"session,omitempty"`

	// An Idle sandbox runs only what it is later asked to, besides an AIO image's services.
	Idle bool `json:"idle,omitempty"`

	// Client names the client that owns the sandbox, and is empty for the user's own.
	Client string            `json:"client,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// TTL, unless zero, is how long after its creation the sandbox is removed. MaxTTL, unless zero,
	// is the longest life that its client may give it.
	TTL    time.Duration `json:"ttl,omitempty"`
	MaxTTL time.Duration `json:"max_ttl,omitempty"`
	// A Tied sandbox is removed once no stream of its events holds it.
	Tied bool `json:"tied,omitempty"`
	// IdleGrace is added to the idle timeout, for a client that has a timer of its own.
	IdleGrace        time.Duration `json:"idle_grace,omitempty"`
	MaxShellSessions int           `json:"max_shell_sessions,omitempty"`
	MaxBashSessions  int           `json:"max_bash_sessions,omitempty"`

	// A Foreground sandbox belongs to the command that made it, and goes when that ends.
	Foreground bool                `json:"foreground,omitempty"`
	Terminal   *agentproto.Size    `json:"terminal,omitempty"`
	Display    *agentproto.Display `json:"display,omitempty"`
	// Attended means that a person sees that command's notices, and can answer a prompt.
	Attended bool `json:"attended,omitempty"`
	// SetupAttended means the same for the time of the creation, in which the setup commands run.
	SetupAttended bool `json:"setup_attended,omitempty"`
	// SetupStrict fails those commands if anything of theirs is refused.
	SetupStrict bool `json:"setup_strict,omitempty"`
}

// Port leads from the host's loopback to the sandbox's.
type Port struct {
	Host    uint16 `json:"host"` // 0 asks for a free one
	Sandbox uint16 `json:"sandbox"`
}

// Validate reports what is wrong with s, whichever runtime is to run it.
func (s Spec) Validate() error {
	if err := s.Config.Validate(); err != nil {
		return errkind.Invalid.Errorf("%w", err)
	}
	if !filepath.IsAbs(s.ConfigPath) {
		return errkind.Invalid.Errorf("the config path %q is not absolute", s.ConfigPath)
	}
	return errors.Join(s.checkPrivileges(), s.checkCopy(), s.checkPod(), CheckLabels(s.Labels))
}

// Self returns the user of this process, as a spec's Caller.
func Self() *agentproto.Caller {
	caller := &agentproto.Caller{UID: os.Getuid(), GID: os.Getgid()}
	if me, err := user.Current(); err == nil {
		caller.Name = me.Username
	}
	return caller
}

// checkPrivileges keeps what only the user may ask for from clients' sandboxes.
func (s Spec) checkPrivileges() error {
	switch {
	case s.Client != "" && (s.SSHAgent != "" || s.Config.Network.Learn):
		return errkind.Invalid.Errorf("a client's sandbox can neither learn nor use an ssh-agent")
	case s.SSHAgent != "" && !filepath.IsAbs(s.SSHAgent):
		return errkind.Invalid.Errorf("the ssh-agent's socket %q is not an absolute path", s.SSHAgent)
	}
	return nil
}
