package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Home is one user's installation: a fresh SALLYPORT_HOME whose config keeps
// sandboxes inside the lab. Its daemon and containers go when the test ends.
type Home struct {
	// Dir is the SALLYPORT_HOME.
	Dir string
	// UID and GID are those of the user who runs the launcher.
	UID, GID int

	lab      *Lab
	scratch  string // Dir's parent, and the launcher's HOME and working directory
	prefix   string
	env      []string
	settings settings
}

// An Option changes a Home before its first use.
type Option func(*Home)

// Set sets a key of the config file, such as "sandbox.network.approval".
func Set(key string, value any) Option { return func(h *Home) { h.settings[key] = value } }

// Unset takes a key out of the config file.
func Unset(key string) Option { return func(h *Home) { delete(h.settings, key) } }

// Env adds KEY=VALUE pairs to the launcher's environment, which is otherwise nearly empty.
func Env(pairs ...string) Option { return func(h *Home) { h.env = append(h.env, pairs...) } }

// AsRoot runs the launcher as root. It skips the test unless the tests run as root.
func AsRoot(t testing.TB) Option {
	t.Helper()
	NeedRoot(t)
	return func(h *Home) { h.UID, h.GID = 0, 0 }
}

// NewHome makes a Home of an ordinary user. Its daemon starts with the first command that needs one.
func NewHome(t testing.TB, options ...Option) *Home {
	t.Helper()
	l, name := current(t), Unique("h")
	h := &Home{lab: l, scratch: filepath.Join(l.dir, name), prefix: Prefix + name}
	h.UID, h.GID = ordinaryUser()
	h.Dir = filepath.Join(h.scratch, homeName)
	h.settings = l.settings(h.prefix)
	h.env = []string{"PATH=" + systemPath, "TERM=xterm", "HOME=" + h.scratch, "SALLYPORT_HOME=" + h.Dir}
	switch { // the launcher finds a rootless engine, and Podman, by itself
	case l.flavour.Rootless:
		h.env = append(h.env, "XDG_RUNTIME_DIR="+runtimeDir)
	case !l.flavour.Podman:
		h.env = append(h.env, "DOCKER_HOST=unix://"+l.socket)
	}
	if l.platform != nil {
		l.platform.Admit(t, h)
	}
	for _, option := range options {
		option(h)
	}
	h.Mkdir(t, ".")
	Check(t, os.Chmod(h.Mkdir(t, homeName), 0o700))
	h.WriteConfig(t, filepath.Join(homeName, "config.yaml"))
	t.Cleanup(func() { h.cleanUp(t) })
	return h
}

var crash = regexp.MustCompile(`(?m)^(panic|fatal error): |http: panic serving`)

func (h *Home) cleanUp(t testing.TB) {
	h.Run(t, "stop").WantCode(0)
	const excerpt = 3000
	log, _ := os.ReadFile(filepath.Join(h.Dir, "launcher.log")) // there is none if no daemon started on demand
	if at := crash.FindIndex(log); at != nil {
		t.Errorf("the daemon crashed:\n%s", log[at[0]:min(len(log), at[0]+excerpt)])
	} else if t.Failed() {
		t.Logf("the daemon's log ends:\n%s", log[max(0, len(log)-excerpt):])
	}
	if h.lab.hasEngine() { // elsewhere they go with the lab, or its platform removes them
		Check(t, h.lab.removeAll("container", h.filters()...))
		Check(t, h.lab.removeAll("volume", h.workspaces()))
	}
	_ = os.RemoveAll(h.scratch) // a sandbox may have left files that only root can remove
}

// Mkdir makes a directory of the user's, beside the SALLYPORT_HOME, and returns its path.
func (h *Home) Mkdir(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(h.scratch, name)
	Check(t, os.Mkdir(path, 0o755))
	Check(t, os.Chown(path, h.UID, h.GID))
	return path
}

// WriteFile writes a file of the user's, named as for Mkdir, and returns its path.
func (h *Home) WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(h.scratch, name)
	Check(t, os.WriteFile(path, []byte(content), 0o644))
	Check(t, os.Chown(path, h.UID, h.GID))
	return path
}

// WriteConfig applies options, then writes the Home's config as WriteFile does.
func (h *Home) WriteConfig(t testing.TB, name string, options ...Option) string {
	t.Helper()
	for _, option := range options {
		option(h)
	}
	text, err := h.settings.yaml()
	Check(t, err)
	return h.WriteFile(t, name, string(text))
}

func (h *Home) command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return h.asUser(h.lab.Launcher(), args...)
}

// asUser returns a command that runs as the Home's user, in its environment.
func (h *Home) asUser(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir = h.env, h.scratch
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the tests
	if h.UID != os.Getuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(h.UID), Gid: uint32(h.GID), Groups: []uint32{h.lab.socketGroup}}
	}
	return cmd
}

// Start starts the launcher, with pipes for its streams.
func (h *Home) Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return start(t, h.command(t, args...))
}

// StartOnTerminal starts the launcher on a terminal of the given size.
func (h *Home) StartOnTerminal(t testing.TB, rows, cols uint16, args ...string) *Process {
	t.Helper()
	return startOnTerminal(t, h.command(t, args...), rows, cols)
}

// StartProgram is Start for another program, which runs as the launcher would.
func (h *Home) StartProgram(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	return start(t, h.asUser(program, args...))
}

// RunProgram is Run for another program, such as another build of the launcher.
func (h *Home) RunProgram(t testing.TB, program string, args ...string) Result {
	t.Helper()
	return h.StartProgram(t, program, args...).Wait()
}

// StartProgramOnTerminal is StartProgram on a terminal.
func (h *Home) StartProgramOnTerminal(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	const rows, cols = 24, 200
	return startOnTerminal(t, h.asUser(program, args...), rows, cols)
}

// Run runs the launcher with no input, and waits for it.
func (h *Home) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return h.Start(t, args...).Wait()
}

// List returns the ids that `launcher ls --json` prints, sorted.
func (h *Home) List(t testing.TB) []string {
	t.Helper()
	r := h.Run(t, "ls", "--json").OK()
	var sandboxes []struct{ ID string }
	if err := json.Unmarshal([]byte(r.Stdout), &sandboxes); err != nil || sandboxes == nil {
		t.Fatalf("want a JSON array (%v) from %s", err, r)
	}
	var ids []string
	for _, s := range sandboxes {
		ids = append(ids, s.ID)
	}
	slices.Sort(ids)
	return ids
}

func (h *Home) filters() []string { return []string{"label=sallyport.home", "name=^" + h.prefix} }

// workspaces is a filter for the volumes of the Home's sandboxes.
func (h *Home) workspaces() string { return "label=sallyport.path=" + h.Dir }

// Containers asks the engine for the Home's containers, running or not, that
// pass the given filters of `docker ps`.
func (h *Home) Containers(t testing.TB, filters ...string) []Container {
	t.Helper()
	ids, err := h.lab.list("container", append(h.filters(), filters...)...)
	Check(t, err)
	var containers []Container
	for _, id := range ids {
		containers = append(containers, Container(id))
	}
	return containers
}

// WantNothingLeft checks that neither the engine nor the launcher knows of a sandbox. It waits
// for what a foreground run has left to be removed in the background.
func (h *Home) WantNothingLeft(t testing.TB) {
	t.Helper()
	h.awaitRemovals()
	if left, _ := os.ReadDir(filepath.Join(h.Dir, "process")); len(left) > 0 {
		t.Errorf("the process runtime still has %v", left)
	}
	if p := h.lab.platform; p != nil {
		var left []string
		if !poll(func() bool { left = p.Leftovers(t, h); return len(left) == 0 }) {
			t.Errorf("these are left: %q", left)
		}
	}
	if h.lab.hasEngine() {
		for _, c := range h.Containers(t) {
			state, _ := docker("inspect", "--format", "{{.Name}} {{.State.Status}}", string(c))
			t.Errorf("container %s is left: %s", c, state)
		}
		if left, err := h.lab.list("volume", h.workspaces()); len(left) > 0 || err != nil {
			t.Errorf("the volumes %q are left (%v)", left, err)
		}
	}
	if ids := h.List(t); len(ids) > 0 {
		t.Errorf("ls still shows %q", ids)
	}
}

func (h *Home) awaitRemovals() {
	poll(func() bool {
		dismissed, _ := os.ReadDir(filepath.Join(h.Dir, "dismissed"))
		return len(dismissed) == 0
	})
}

// AwaitPair returns the keeper and sidecar that are ready, in a Home that has no sandbox.
func (h *Home) AwaitPair(t testing.TB) Sandbox {
	t.Helper()
	h.awaitRemovals() // half of a sandbox would look the same
	var sidecars []Container
	Eventually(t, "only a ready pair to be left", func() bool {
		sidecars = h.Containers(t, "label=sallyport.role=sidecar", "status=running")
		return len(sidecars) == 1 && len(h.Containers(t)) == 2
	})
	return Sandbox{h, sidecars[0].Inspect(t, `{{index .Config.Labels "sallyport.id"}}`)}
}

// Sandbox is one of a Home's sandboxes.
type Sandbox struct {
	Home *Home
	ID   string
}

// NewSandbox starts an idle sandbox with `launcher run -d` and the given flags.
func (h *Home) NewSandbox(t testing.TB, flags ...string) Sandbox {
	t.Helper()
	r := h.Run(t, slices.Concat([]string{"run", "-d"}, flags, []string{"--", "sleep", "600"})...).OK()
	return Sandbox{h, strings.TrimSpace(r.Stdout)}
}

// Sh runs a bash script, given as for fmt.Sprintf, with `launcher exec`.
func (s Sandbox) Sh(t testing.TB, format string, args ...any) Result {
	t.Helper()
	return s.Home.Run(t, "exec", s.ID, "--", "bash", "-c", fmt.Sprintf(format, args...))
}

// Container waits for the sandbox to have one running container in a role,
// "sandbox" or "sidecar", and returns it.
func (s Sandbox) Container(t testing.TB, role string) Container {
	t.Helper()
	var found []Container
	Eventually(t, "one running "+role+" container", func() bool {
		found = s.Home.Containers(t, "label=sallyport.id="+s.ID, "label=sallyport.role="+role, "status=running")
		return len(found) == 1
	})
	return found[0]
}
