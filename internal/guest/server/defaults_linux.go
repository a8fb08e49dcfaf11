package server

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileapi"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

type defaults struct {
	given agentproto.Defaults
	asked agentproto.Defaults // given, with the manifests' variables
	user  account.User
	dir   string
	files fileapi.Sandbox
}

// configure changes files as root, so it does so only before the first command,
// while nothing can swap a path under it.
func (s *server) configure(asked agentproto.Defaults) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.defaults != nil && reflect.DeepEqual(s.defaults.given, asked) {
		return nil
	}
	if len(s.used) > 0 {
		return errors.New("the defaults cannot change once a command has started")
	}
	s.defaults = nil
	d := &defaults{given: asked, asked: asked, dir: within(s.Dir, asked.Dir)}
	var caller *account.User
	var err error
	if c := asked.Caller; c != nil {
		d.user, err = s.System.Admit(c.UID, c.GID, c.Name)
		caller = &d.user
	} else {
		d.user, err = s.System.Lookup(asked.User)
	}
	if err != nil {
		return err
	}
	workspace := within(s.Dir, cmp.Or(asked.Workspace, agentproto.DefaultWorkspace))
	// A sandbox that cannot have one, as on a read-only root, can still run commands.
	// Whatever needs the workspace then reports that it is missing.
	_ = s.System.MakeWorkspace(workspace, d.user)
	if err := s.System.MakeDir(d.dir, caller); errors.Is(err, syscall.EROFS) && d.dir == workspace {
		d.dir = s.Dir
	} else if err != nil {
		return fmt.Errorf("creating the working directory: %w", err)
	}
	if d.files, err = s.confine(d, workspace); err != nil {
		return err
	}
	s.defaults = d
	return nil
}

// within resolves dir, which may be empty or absolute, against base.
func within(base, dir string) string {
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(base, dir)
}

// withoutDefaultHome drops the HOME that a container runtime sets when nobody else
// has, which is root's. An image that sets the same value cannot be told apart.
func withoutDefaultHome(env []string, system account.System) []string {
	self, err := system.Lookup("")
	if err != nil {
		self.Home = "/"
	}
	return slices.DeleteFunc(slices.Clone(env), func(e string) bool { return e == "HOME="+self.Home || e == "HOME=" })
}

// environment is a list of KEY=VALUE in which a later entry replaces an earlier one.
type environment struct {
	list  []string
	index map[string]int
}

func (e *environment) set(entries ...string) {
	for _, entry := range entries {
		key, _, _ := strings.Cut(entry, "=")
		if i, ok := e.index[key]; ok {
			e.list[i] = entry
			continue
		}
		e.index[key] = len(e.list)
		e.list = append(e.list, entry)
	}
}

// environ returns a command's environment and its PATH.
func (s *server) environ(cmd agentproto.Command, u account.User) (list []string, path string) {
	env := environment{index: map[string]int{}}
	env.set("PATH="+defaultPath, "HOME="+u.Home)
	if u.Name != "" {
		env.set("USER=" + u.Name)
	}
	if cmd.Terminal != nil {
		env.set("TERM=xterm")
	}
	env.set(s.baseEnv...)
	env.set(s.defaults.asked.Env...)
	env.set(s.trustEnv...)
	env.set(cmd.Env...)
	return env.list, strings.TrimPrefix(env.list[env.index["PATH"]], "PATH=")
}
