package docker

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// emptyMachine moves every usual socket into a new directory.
func emptyMachine(t *testing.T) {
	dir, system := shortTempDir(t), systemSockets
	t.Cleanup(func() { systemSockets = system })
	systemSockets.docker, systemSockets.podman = filepath.Join(dir, "docker.sock"), filepath.Join(dir, "podman/podman.sock")
	t.Setenv("HOME", filepath.Join(dir, "h"))
	t.Setenv("XDG_RUNTIME_DIR", filepath.Join(dir, "r"))
}

func listenAt(t *testing.T, path string) *net.UnixListener {
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func wantSocket(t *testing.T, what, want string, inUse ...string) Endpoint {
	t.Helper()
	e, err := ResolveEndpoint(inUse...)
	must(t, err)
	equal(t, what, e.socket(), want)
	return e
}

func TestUsualSocketsAreFoundInOrder(t *testing.T) {
	setDockerEnv(t, t.TempDir(), "")
	t.Setenv("PATH", "")
	wantSocket(t, "with no engine", systemSockets.docker)
	var listeners []*net.UnixListener
	for _, path := range slices.Backward(usualSockets()) {
		listeners = append(listeners, listenAt(t, path))
		wantSocket(t, "the first that listens", path)
	}
	first := listeners[len(listeners)-1]
	first.SetUnlinkOnClose(false)
	must(t, first.Close())
	wantSocket(t, "past a stale socket", filepath.Join(runtimeDir(), "docker.sock"))
}

func TestAnotherUsersSocketIsNotFound(t *testing.T) {
	setDockerEnv(t, t.TempDir(), "")
	listenAt(t, rootlessPodmanSocket())
	listenAt(t, systemSockets.podman)
	want := rootlessPodmanSocket()
	if os.Chown(want, 4242, -1) == nil { // only root can set this up
		want = systemSockets.podman
	}
	wantSocket(t, "socket", want)
	wantSocket(t, "where the home has sandboxes", want, "unix://"+rootlessPodmanSocket())

	t.Setenv("PATH", "")
	onPath(t, "podman", "exit 1")
	if os.Chown(systemSockets.podman, 4242, -1) == nil {
		want = systemSockets.docker
	}
	wantSocket(t, "with no other", want)
}

func TestHomeKeepsItsEngineWhenAnotherAppears(t *testing.T) {
	setDockerEnv(t, t.TempDir(), "")
	own := rootlessPodmanSocket()
	l := listenAt(t, own)
	listenAt(t, systemSockets.docker)
	wantSocket(t, "a new home", systemSockets.docker)
	wantSocket(t, "a home with sandboxes", own, "", "unix://"+own)
	wantSocket(t, "an engine that only a variable names", systemSockets.docker, "ssh://engine.test")
	must(t, l.Close())
	wantSocket(t, "while it is down", own, "unix://"+own)

	t.Setenv("CONTAINER_HOST", "unix:/named.sock")
	wantSocket(t, "CONTAINER_HOST", "/named.sock", "unix://"+own)
	t.Setenv("DOCKER_HOST", "unix:///first.sock")
	wantSocket(t, "DOCKER_HOST", "/first.sock", "unix://"+own)
}

func TestPodmanWithItsSocketOffNamesTheCommand(t *testing.T) {
	setDockerEnv(t, t.TempDir(), "")
	t.Setenv("PATH", "")
	onPath(t, "podman", "exit 1")
	e, err := ResolveEndpoint()
	must(t, err)
	wantError(t, Ping(t.Context(), e), "Podman's socket "+e.socket()+" is off", "enable --now podman.socket")

	onPath(t, "dockerd", "exit 1")
	e = wantSocket(t, "with both installed", systemSockets.docker)
	wantError(t, Ping(t.Context(), e), "start Docker", "systemctl --user enable --now podman.socket")

	must(t, os.Symlink(systemSockets.podman, systemSockets.docker))
	wantError(t, Ping(t.Context(), e), "Podman's socket", "sudo systemctl enable --now podman.socket")
}

func TestContainerHostOverSSHRunsPodman(t *testing.T) {
	setDockerEnv(t, t.TempDir(), "")
	t.Setenv("CONTAINER_HOST", "ssh://me@engine.test:2222/run/p.sock")
	t.Setenv("CONTAINER_SSHKEY", "/keys/k")
	onPath(t, "ssh", `echo "$*" >&2; exit 255`)
	e, err := ResolveEndpoint()
	must(t, err)
	wantError(t, Ping(t.Context(), e), "the Podman engine", "-i /keys/k -- engine.test podman", "--url=unix:///run/p.sock", "can run podman there")
	equal(t, "the key is protected", e.Protected()[1].Path, "/keys/k")

	t.Setenv("CONTAINER_HOST", "ssh://me:pw@engine.test")
	_, err = ResolveEndpoint()
	wantError(t, err, "CONTAINER_HOST: an ssh address cannot hold a password")
}
