package proc

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/account"
)

// Attr says as whom, where and with what environment a process starts. It may be copied.
type Attr struct {
	Reaper *Reaper
	User   account.User
	Env    map[string]string // shared between copies, so change it only with Setenv
	Path   string            // where to look for programs, whatever Env comes to say
	Dir    string

	// Defaults are the sandbox's, for the routes that start processes. Workspace is always set.
	Defaults agentproto.Defaults
}

// Setenv adds or replaces variables, without changing any copy of a.
func (a *Attr) Setenv(env map[string]string) {
	merged := map[string]string{}
	maps.Copy(merged, a.Env)
	maps.Copy(merged, env)
	a.Env = merged
}

// Chdir moves to dir, which may be empty or relative. If it fails, a stays where it was.
func (a *Attr) Chdir(dir string) error {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(a.Dir, dir)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("the working directory %.200q does not exist or is not a directory", dir)
	}
	a.Dir = filepath.Clean(dir)
	return nil
}

// Find returns the first of the programs that is installed, or "".
func (a *Attr) Find(programs ...string) string {
	for _, name := range programs {
		if len(candidates(name, a.Path)) > 0 {
			return name
		}
	}
	return ""
}

// Locate returns the path of an installed program, or "".
func (a *Attr) Locate(program string) string {
	return append(candidates(program, a.Path), "")[0]
}

// Shell names bash if there is one, or else the POSIX shell.
func (a *Attr) Shell() string {
	if name := a.Find("bash", "sh"); name != "" {
		return name
	}
	return "/bin/sh"
}
