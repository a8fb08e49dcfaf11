package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentproto"
	"sallyport/internal/control"
	"sallyport/internal/proxyconf"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

func (r *Runtime) program(name string) string { return filepath.Join(r.opts.BinDir, name) }

// checkMachine returns bubblewrap's path, or says what is missing.
func (r *Runtime) checkMachine() (bwrap string, err error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return "", err
	}
	// Before Linux 5.14, a limit on processes counts all of the user's.
	var major, minor int
	release := unix.ByteSliceToString(system.Release[:])
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor)
	if major < 5 || major == 5 && minor < 14 {
		return "", fmt.Errorf("the process runtime needs Linux 5.14 or later, and this is %s; use --runtime docker", release)
	}
	for _, name := range []string{runtime.ProxyProgram, runtime.AgentProgram} {
		if err := unix.Access(r.program(name), unix.X_OK); err != nil {
			return "", fmt.Errorf("cannot run %s: %w; install it beside the launcher, as 'make build' does", r.program(name), err)
		}
	}
	return findBwrap(os.Getenv("PATH"))
}

// trustedDirs are the places that bubblewrap is taken from. Others on the PATH, such as a
// project's .venv/bin, may have been mounted in a sandbox that left a bwrap of its own.
var trustedDirs = []string{"/usr", "/bin", "/nix/store", "/gnu/store"}

func findBwrap(searchPath string) (string, error) {
	const name = "bwrap"
	for _, dir := range filepath.SplitList(searchPath) {
		path, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		if err == nil && filepath.Base(path) == name && slices.ContainsFunc(trustedDirs, func(dir string) bool { return mount.Within(path, dir) }) {
			return path, nil
		}
	}
	return "", errors.New("the process runtime needs bubblewrap, and no system directory on the daemon's PATH has bwrap; " +
		"install it ('apt install bubblewrap' or 'dnf install bubblewrap'), or use --runtime docker")
}

// Check reports whether this runtime works here, by making a sandbox and removing
// it. That runs no command and gets no policy, and so no network. The result
// lists the limits that did not hold for it.
func Check(ctx context.Context, o Options) ([]Unmet, error) {
	// A daemon would take an instance that it does not know for an orphan, so the trial has its own root.
	root, err := os.MkdirTemp(o.Home, "trial")
	if err != nil {
		return nil, err
	}
	defer os.Remove(root)
	r := &Runtime{opts: o, root: root, starts: make(chan struct{}, 1)}
	p := runtime.Plan{
		ID: "trial", Instance: "trial",
		Resources: runtime.Resources{Memory: runtime.DefaultMemory, CPUs: runtime.DefaultCPUs, Pids: 1024, Shm: runSize},
		AgentArgs: agentproto.Args(rand.Text()), SidecarArgs: control.WiringFor(proxyconf.Settings{}).Args(),
	}
	unmet, err := r.launch(ctx, p, nil)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return unmet, errors.Join(err, r.Remove(ctx, p.Instance))
}
