package job

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/proc"
)

// Host is the sandbox that jobs run in. Both methods fail until it has its defaults.
type Host interface {
	// Describe returns the default user's site, for information only.
	Describe() (Site, error)
	// Enter returns a site to start processes in. The user "" is the default one.
	Enter(user string) (Site, error)
}

// Site is as whom, where and with what environment a process starts.
type Site struct {
	Reaper    *proc.Reaper
	Defaults  agentproto.Defaults
	User      account.User
	Env       []string // KEY=VALUE, each key once
	Path      string   // where to find shells and interpreters, whatever Env comes to say
	Dir       string
	Workspace string
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// CheckEnv says whether Setenv can take env. Its errors quote no value.
func CheckEnv(env map[string]string) error {
	for name, value := range env {
		if !variableName.MatchString(name) {
			return fmt.Errorf("invalid environment variable name %.64q: use letters, digits and '_', and no digit first", name)
		}
		if strings.Contains(value, "\x00") || len(name)+len(value) > maxArgument {
			return fmt.Errorf("the value of %.64q has a NUL byte or is over %d KiB: pass it in a file", name, maxArgument>>10)
		}
	}
	return nil
}

// Getenv returns a variable, and whether it is set.
func (s *Site) Getenv(name string) (string, bool) {
	for _, entry := range s.Env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Setenv adds or replaces variables, without changing any copy of s.
func (s *Site) Setenv(env map[string]string) {
	s.Env = slices.DeleteFunc(slices.Clone(s.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := env[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(env)) {
		s.Env = append(s.Env, name+"="+env[name])
	}
}

// Chdir moves to dir, which may be empty or relative. If it fails, s stays where it was.
func (s *Site) Chdir(dir string) error {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.Dir, dir)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("the working directory %.200q does not exist or is not a directory", dir)
	}
	s.Dir = filepath.Clean(dir)
	return nil
}

// Find returns the first of the programs that is installed, or "".
func (s *Site) Find(programs ...string) string {
	for _, name := range programs {
		if proc.Exists(name, s.Path) {
			return name
		}
	}
	return ""
}

// Shell names bash if there is one, or else the POSIX shell.
func (s *Site) Shell() string {
	if name := s.Find("bash", "sh"); name != "" {
		return name
	}
	return "/bin/sh"
}

// Spawn starts a process. The script may be nil.
func (s *Site) Spawn(args []string, stdio *proc.Stdio, script *os.File) (*proc.Process, error) {
	return s.Reaper.Start(proc.Spec{
		Args: args, Env: s.Env, Path: s.Path, Dir: s.Dir,
		Credential: s.User.Credential(), Stdio: stdio, Script: script,
	})
}
