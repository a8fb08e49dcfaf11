package lab

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// Dockerd is the engine that a lab started. Every test of the package uses it,
// so one that stops it must not be parallel.
type Dockerd struct {
	lab     *Lab
	process *os.Process
	ended   chan struct{}
}

// OwnEngine returns the lab's engine, or skips the test if that is the user's.
func OwnEngine(t testing.TB) *Dockerd {
	t.Helper()
	d := current(t).dockerd
	if d == nil {
		t.Skip("it needs a lab with an engine of its own, which needs root")
	}
	return d
}

// Socket returns the path of the engine's socket.
func (d *Dockerd) Socket() string { return d.lab.socket }

// Stop sends the engine a signal, such as SIGTERM or SIGKILL, and waits for it to end.
func (d *Dockerd) Stop(t testing.TB, sig syscall.Signal) {
	t.Helper()
	Check(t, d.process.Signal(sig))
	select {
	case <-d.ended:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for the engine to end; %s", d.logTail())
	}
}

// Restart stops the engine if it runs, starts it with further flags, such as
// "--live-restore", and waits until it answers.
func (d *Dockerd) Restart(t testing.TB, flags ...string) {
	t.Helper()
	if d.running() {
		d.Stop(t, syscall.SIGTERM)
	}
	Check(t, d.start(flags...))
}

func (d *Dockerd) path(name string) string { return filepath.Join(d.lab.dir, "engine", name) }

// withRunsc is the daemon.json for gVisor. The path is that of engines/runsc. Tests swap the others in.
const withRunsc = `{"runtimes": {
	"runsc": {"path": "/run/runsc", "runtimeArgs": ["--directfs=false", "--net-raw"]},
	"as-installed": {"path": "/run/runsc"},
	"host-network": {"path": "/run/runsc", "runtimeArgs": ["--network=host"]},
	"all-overlaid": {"path": "/run/runsc", "runtimeArgs": ["--overlay2=all:memory"]},
	"all-cached": {"path": "/run/runsc", "runtimeArgs": ["--file-access-mounts=exclusive"]},
	"raw-frames": {"path": "/run/runsc", "runtimeArgs": ["--net-raw", "--TESTONLY-allow-packet-endpoint-write"]},
	"sealed": {"path": "/run/runsc", "runtimeArgs": ["seal", "--net-raw"]},
	"sealed-no-raw": {"path": "/run/runsc", "runtimeArgs": ["seal"]}
}}`

func (d *Dockerd) start(flags ...string) error {
	config := "{}"
	if d.lab.flavour.GVisor {
		config = withRunsc
	}
	if err := errors.Join(os.MkdirAll(d.path(""), 0o755), os.WriteFile(d.path("daemon.json"), []byte(config), 0o644)); err != nil {
		return err
	}
	log, err := os.OpenFile(d.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	command, err := d.command()
	if err != nil {
		return err
	}
	cmd := exec.Command(command[0], append(command[1:], flags...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	d.process, d.ended = cmd.Process, ended
	go func() {
		_ = cmd.Wait() // its log says why
		close(ended)
	}()
	if !poll(func() bool { return !d.running() || d.answers() }) || !d.running() {
		return fmt.Errorf("the engine did not start; %s", d.logTail())
	}
	if f := d.lab.flavour; f.Podman && !f.Rootless { // as SocketGroup in its systemd unit would
		return errors.Join(os.Chown(d.lab.socket, 0, dockerGroup), os.Chmod(d.lab.socket, 0o660))
	}
	return nil
}

// command returns what starts the engine. What that keeps in /run is in the lab's own.
// systemd is outside the lab, and so cannot manage the cgroups.
func (d *Dockerd) command() ([]string, error) {
	f, host := d.lab.flavour, "unix://"+d.lab.socket
	command := []string{
		"dockerd", "--config-file", d.path("daemon.json"), "--data-root", d.path("data"),
		"--host", host, "--group", strconv.Itoa(dockerGroup),
		"--exec-opt", "native.cgroupdriver=cgroupfs", "--cgroup-parent", "/" + filepath.Base(d.lab.dir),
	}
	switch {
	case f.Name == "":
		return command, nil
	case f.Podman:
		command = []string{"podman", "system", "service", "--time", "0", host}
	case f.Rootless:
		command = []string{"/usr/share/docker.io/contrib/dockerd-rootless.sh"}
	case f.Remapped:
		command = append(command, "--userns-remap", userName)
	}
	if f.Rootless {
		command = append([]string{
			"setpriv", "--reuid", userName, "--regid", userName, "--clear-groups",
			"env", "HOME=" + d.path("home"), "USER=" + userName, "XDG_RUNTIME_DIR=" + runtimeDir,
		}, command...)
	}
	tree, errTree := buildScript(treeScript)
	script, err := sourceFile("e2e/lab/engines/start.sh")
	return append([]string{"env", "PATH=/usr/sbin:/usr/bin", "unshare", "--mount", "--propagation", "slave", script, f.Name, tree, d.lab.dir}, command...), errors.Join(errTree, err)
}

func (d *Dockerd) running() bool {
	select {
	case <-d.ended:
		return false
	default:
		return true
	}
}

func (d *Dockerd) answers() bool {
	client := http.Client{Transport: socketTransport(d.lab.socket), Timeout: patience}
	defer client.CloseIdleConnections()
	reply, err := client.Get("http://docker/_ping")
	return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
}

func (d *Dockerd) logTail() string {
	const excerpt = 3000
	log, _ := os.ReadFile(d.path("log"))
	return fmt.Sprintf("its log ends:\n%s", log[max(0, len(log)-excerpt):])
}
