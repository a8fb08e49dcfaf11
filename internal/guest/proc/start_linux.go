package proc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// Start's errors match these when the program, not the setting, is at fault.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("cannot execute")
)

// Spec describes a process.
type Spec struct {
	Args       []string
	Env        []string
	Path       string // the directories in which to look for Args[0], as in PATH
	Dir        string
	Credential *syscall.Credential // nil keeps ours
	Stdio      *Stdio
	Script     *os.File // if set, the process has it as ScriptFD
}

// ScriptFD is above the descriptors that a portable shell script can name.
const ScriptFD = 19

// Start starts a process in a new session.
//
// It changes our own working directory meanwhile, and leaves it at the root. Entering
// Dir before giving up privileges lets a user start in a directory that is closed to
// them, as Docker does, and tells a bad directory from a bad program.
func (r *Reaper) Start(spec Spec) (*Process, error) {
	if len(spec.Args) == 0 || spec.Args[0] == "" {
		return nil, errors.New("no command given")
	}
	attr := &syscall.ProcAttr{
		Env: spec.Env,
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: spec.Stdio.terminal, Ctty: 2, Credential: spec.Credential},
	}
	for _, f := range spec.Stdio.child {
		attr.Files = append(attr.Files, f.Fd())
	}
	if spec.Script != nil {
		const closed = ^uintptr(0)
		attr.Files = append(attr.Files, slices.Repeat([]uintptr{closed}, ScriptFD-len(attr.Files))...)
		attr.Files = append(attr.Files, spec.Script.Fd())
	}
	defer runtime.KeepAlive(spec)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err := syscall.Chdir(spec.Dir); err != nil {
		return nil, fmt.Errorf("working directory %q: %w", spec.Dir, err)
	}
	defer func() { _ = syscall.Chdir("/") }() // nothing of ours depends on it
	pid, err := search(spec, attr)
	if err != nil {
		return nil, err
	}
	p := &Process{reaper: r, pid: pid, exited: make(chan struct{})}
	r.children[pid] = p
	spec.Stdio.started()
	return p, nil
}

// search tries each candidate in turn, as execvp does: only the attempt shows whether
// the command's user may run a file.
func search(spec Spec, attr *syscall.ProcAttr) (pid int, err error) {
	name := spec.Args[0]
	err = fmt.Errorf("%q: %w", name, ErrNotFound)
	for _, path := range candidates(name, spec.Path) {
		pid, cause := syscall.ForkExec(path, spec.Args, attr)
		switch {
		case cause == nil:
			return pid, nil
		case errors.Is(cause, syscall.EACCES):
			err = fmt.Errorf("%w %q: %w", ErrNotExecutable, path, cause)
		case errors.Is(cause, syscall.ENOENT):
			return 0, fmt.Errorf("%q: %w: the file exists, but its interpreter or loader does not", path, ErrNotFound)
		case errors.Is(cause, syscall.ENOEXEC), errors.Is(cause, syscall.ETXTBSY), errors.Is(cause, syscall.E2BIG):
			return 0, fmt.Errorf("%w %q: %w", ErrNotExecutable, path, cause)
		default:
			return 0, fmt.Errorf("starting %q: %w", path, cause)
		}
	}
	return 0, err
}

// Exists reports whether Start would find a file for name.
func Exists(name, searchPath string) bool { return len(candidates(name, searchPath)) > 0 }

// candidates returns the existing files that name may mean.
func candidates(name, searchPath string) []string {
	if strings.Contains(name, "/") {
		if _, err := os.Stat(name); err != nil && !errors.Is(err, os.ErrPermission) {
			return nil
		}
		return []string{name}
	}
	var found []string
	for _, dir := range filepath.SplitList(searchPath) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			found = append(found, path)
		}
	}
	return found
}
