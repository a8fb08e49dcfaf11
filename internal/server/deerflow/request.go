package deerflow

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"strconv"

	"sallyport/api"
	"sallyport/internal/spec"
)

const (
	maxExtraMounts = 10
	maxSessions    = 1000
)

var (
	validID   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
	validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	validUser = regexp.MustCompile(`^[A-Za-z0-9_-]{1,255}$`)
)

// request is the body of a create. Later versions of DeerFlow add fields, so unknown
// ones are ignored; none could loosen a policy.
type request struct {
	SandboxID        string      `json:"sandbox_id"`
	ThreadID         string      `json:"thread_id"`
	UserID           string      `json:"user_id"`
	ExtraMounts      []api.Mount `json:"extra_mounts"`
	SkillsPath       string      `json:"skills_container_path"`
	MaxShellSessions int         `json:"max_shell_sessions"`
	MaxBashSessions  int         `json:"max_bash_sessions"`
}

func (r *request) decode(body io.Reader) error {
	if err := json.NewDecoder(body).Decode(r); err != nil {
		return fmt.Errorf("the body is not valid: %.200w", err)
	}
	r.ThreadID, r.UserID, r.SkillsPath = cmp.Or(r.ThreadID, r.SandboxID), cmp.Or(r.UserID, "default"), cmp.Or(r.SkillsPath, "/mnt/skills")
	switch {
	case !validID.MatchString(r.SandboxID):
		return errors.New("sandbox_id must be 1 to 63 letters, digits, '-' or '_', starting with a letter or digit")
	case !validName.MatchString(r.ThreadID):
		return errors.New("thread_id must be 1 to 64 letters, digits, '-' or '_'")
	case !validUser.MatchString(r.UserID):
		return errors.New("user_id must be 1 to 255 letters, digits, '-' or '_'")
	case !path.IsAbs(r.SkillsPath) || path.Clean(r.SkillsPath) != r.SkillsPath || r.SkillsPath == "/":
		return errors.New("skills_container_path must be a clean absolute path, like /mnt/skills")
	case min(r.MaxShellSessions, r.MaxBashSessions) < 0 || max(r.MaxShellSessions, r.MaxBashSessions) > maxSessions:
		return fmt.Errorf("max_shell_sessions and max_bash_sessions must be from 1 to %d", maxSessions)
	}
	return nil
}

// shape makes the configured spec into this request's.
func (r *request) shape(wanted *spec.Spec, layout Layout) error {
	wanted.IdleGrace = idleGrace
	wanted.Labels = map[string]string{"user_id": r.UserID, "thread_id": r.ThreadID}
	// What is reported must be what is in force, so the variable gives way to the spec.
	env := maps.Clone(wanted.Config.Environment)
	sessions := func(asked int, variable string) int {
		configured, _ := strconv.Atoi(env[variable])
		delete(env, variable)
		return max(asked, configured)
	}
	wanted.MaxShellSessions, wanted.MaxBashSessions = sessions(r.MaxShellSessions, "MAX_SHELL_SESSIONS"), sessions(r.MaxBashSessions, "MAX_BASH_SESSIONS")
	wanted.Config.Environment = env
	return layout.mount(wanted, r)
}
