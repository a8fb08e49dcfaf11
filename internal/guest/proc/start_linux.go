package proc

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"sallyport/internal/agentproto"
)

// Start's errors match these when the program, not its directory or user, is at fault.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("cannot execute")
)

// Spec describes a process, beside its Attr. Its standard streams are pipes, unless one of
// Terminal, Output and Stdio is set.
type Spec struct {
	Args   []string
	Script *os.File // if set, the process has it as ScriptFD

	Terminal *agentproto.Size
	Output   [2]*os.File // take the process's stdout and stderr, and stay the caller's
	Stdio    *Stdio      // a Console's, which stays the caller's if Start fails
}

// ScriptFD is above the descriptors that a portable shell script can name.
const ScriptFD = 19

// Start starts a process in a new session. Every process of the agent starts here.
func Start(attr Attr, spec Spec) (*Process, error) {
	if spec.Stdio != nil {
		return forkExec(attr, spec)
	}
	var err error
	switch user := attr.User; {
	case spec.Terminal != nil:
		if _, set := attr.Env["TERM"]; !set {
			attr.Setenv(map[string]string{"TERM": "xterm"})
		}
		spec.Stdio, err = newTerminal(user.UID, spec.Terminal.Rows, spec.Terminal.Cols)
	case spec.Output[0] != nil:
		spec.Stdio, err = newRedirected(spec.Output[0], spec.Output[1], user.UID, user.GID)
	default:
		spec.Stdio, err = newPipes(user.UID, user.GID)
	}
	if err != nil {
		return nil, err
	}
	p, err := forkExec(attr, spec)
	if err != nil {
		spec.Stdio.Close()
	}
	return p, err
}

// forkExec changes the agent's own working directory meanwhile, and leaves it at the root.
// Entering Dir before giving up privileges lets a user start in a directory that is closed
// to them, as Docker does, and tells a bad directory from a bad program.
func forkExec(attr Attr, spec Spec) (*Process, error) {
	if len(spec.Args) == 0 || spec.Args[0] == "" {
		return nil, errors.New("no command given")
	}
	sys := &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Setsid: true, Setctty: spec.Stdio.terminal, Ctty: 2, Credential: attr.User.Credential()}}
	if spec.Stdio.stdinControls {
		sys.Sys.Setctty, sys.Sys.Ctty = true, 0
	}
	attr.keepLoopbackDirect()
	for _, name := range slices.Sorted(maps.Keys(attr.Env)) {
		sys.Env = append(sys.Env, name+"="+attr.Env[name])
	}
	for _, f := range spec.Stdio.child {
		sys.Files = append(sys.Files, f.Fd())
	}
	if spec.Script != nil {
		const closed = ^uintptr(0)
		sys.Files = append(sys.Files, slices.Repeat([]uintptr{closed}, ScriptFD-len(sys.Files))...)
		sys.Files = append(sys.Files, spec.Script.Fd())
	}
	defer runtime.KeepAlive(spec)

	r := attr.Reaper
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := syscall.Chdir(attr.Dir); err != nil {
		return nil, fmt.Errorf("working directory %q: %w", attr.Dir, err)
	}
	defer func() { _ = syscall.Chdir("/") }() // nothing in the agent depends on it
	pid, err := r.search(spec.Args, attr.Path, sys)
	if err != nil {
		return nil, err
	}
	p := &Process{Stdio: spec.Stdio, reaper: r, pid: pid, exited: make(chan struct{})}
	r.children[pid] = p
	closeAll(spec.Stdio.childEnds...)
	return p, nil
}

// search tries each candidate in turn, as execvp does: only the attempt shows whether
// the command's user may run a file.
func (r *Reaper) search(args []string, searchPath string, attr *syscall.ProcAttr) (pid int, err error) {
	name := args[0]
	err = fmt.Errorf("%.200q: %w", name, ErrNotFound)
	for _, path := range candidates(name, searchPath) {
		pid, cause := r.ForkExec(path, args, attr)
		switch {
		case cause == nil:
			return pid, nil
		case errors.Is(cause, syscall.EACCES):
			err = fmt.Errorf("%w %.200q: %w", ErrNotExecutable, path, cause)
		case errors.Is(cause, syscall.ENOENT):
			return 0, fmt.Errorf("%.200q: %w: the file exists, but its interpreter or loader does not", path, ErrNotFound)
		case errors.Is(cause, syscall.ENOEXEC), errors.Is(cause, syscall.ETXTBSY), errors.Is(cause, syscall.E2BIG):
			return 0, fmt.Errorf("%w %.200q: %w", ErrNotExecutable, path, cause)
		default:
			return 0, fmt.Errorf("starting %.200q: %w", path, cause)
		}
	}
	return 0, err
}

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
