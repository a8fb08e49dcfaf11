package docker

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// systemSockets are where rootful Docker and rootful Podman listen.
var systemSockets = struct{ docker, podman string }{"/var/run/docker.sock", "/run/podman/podman.sock"}

// usualSockets lists where engines listen, in order of preference. Docker's own comes
// first, as it does for the docker command.
func usualSockets() []string {
	home, _ := os.UserHomeDir()
	const machine = "podman/podman-machine-default-api.sock"
	sockets := []string{
		systemSockets.docker,
		filepath.Join(runtimeDir(), "docker.sock"),
		filepath.Join(home, ".docker/run/docker.sock"), // Docker Desktop, on macOS and on Linux
		filepath.Join(home, ".docker/desktop/docker.sock"),
		rootlessPodmanSocket(),
		systemSockets.podman,
		filepath.Join(runtimeDir(), machine),
		filepath.Join(home, ".local/share/containers/podman/machine/podman.sock"),
	}
	if goruntime.GOOS == "darwin" {
		sockets = append(sockets, filepath.Join(os.Getenv("TMPDIR"), machine))
	}
	return slices.DeleteFunc(sockets, func(path string) bool { return !filepath.IsAbs(path) })
}

func runtimeDir() string {
	return cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid()))
}

func rootlessPodmanSocket() string { return filepath.Join(runtimeDir(), "podman/podman.sock") }

// discover returns the socket of the engine to use when nothing names one. One that is
// in use is kept even while it is down, or another engine would hide its sandboxes.
func discover(inUse []string) string {
	usual := slices.DeleteFunc(usualSockets(), func(path string) bool { return path != systemSockets.docker && isAnothers(path) })
	if i := slices.IndexFunc(usual, func(path string) bool { return slices.Contains(inUse, "unix://"+path) }); i >= 0 {
		return usual[i]
	}
	present := slices.DeleteFunc(slices.Clone(usual), func(path string) bool { return !exists(path) })
	podman := rootlessPodmanSocket()
	if os.Getuid() == 0 {
		podman = systemSockets.podman
	}
	switch {
	case len(present) > 1:
		return present[max(0, slices.IndexFunc(present, accepts))]
	case len(present) == 1:
		return present[0]
	case installed("podman") && !installed("dockerd") && goruntime.GOOS == "linux" && slices.Contains(usual, podman):
		return podman
	}
	return systemSockets.docker
}

// isAnothers keeps another user from offering an engine, which would be sent our secrets.
func isAnothers(path string) bool {
	var st syscall.Stat_t
	return syscall.Stat(path, &st) == nil && st.Uid != 0 && int(st.Uid) != os.Getuid()
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// accepts is false for a socket that is stale, or that this user may not use.
func accepts(path string) bool {
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func installed(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

// isPodmanSocket goes by the name, since an engine that is down cannot be asked.
func isPodmanSocket(path string) bool {
	target, _ := os.Readlink(path) // the podman-docker package makes Docker's socket a link
	return strings.HasPrefix(filepath.Base(cmp.Or(target, path)), "podman")
}

// podmanStart returns the command that makes Podman listen on a socket.
func podmanStart(socket string) string {
	target, _ := os.Readlink(socket)
	switch {
	case goruntime.GOOS != "linux" || strings.Contains(socket, "machine"):
		return "`podman machine start`"
	case socket == systemSockets.podman || target == systemSockets.podman:
		return "`sudo systemctl enable --now podman.socket`"
	case socket == rootlessPodmanSocket():
		return "`systemctl --user enable --now podman.socket` (without systemd, `podman system service --time 0 &`)"
	}
	return fmt.Sprintf("`podman system service --time 0 unix://%s &`", socket)
}
