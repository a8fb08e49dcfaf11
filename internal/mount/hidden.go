package mount

import (
	"fmt"
	"os"
	"path/filepath"
)

// systemPaths lists what gives control of the host to whoever can reach it. A
// read-only mount is no help: it does not stop a connection to a socket.
func systemPaths() []Protected {
	paths := []Protected{
		{"/proc", "the host's processes"},
		{"/sys", "the host's kernel settings"},
	}
	add := func(what, dir string, names ...string) {
		for _, name := range names {
			if filepath.IsAbs(dir) {
				paths = append(paths, Protected{filepath.Join(dir, name), what})
			}
		}
	}
	const socket, data = "a container engine's socket", "a container engine's data"

	runDirs := []string{"/run", "/var/run", os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid())}
	for _, dir := range runDirs {
		add(socket, dir, "docker.sock", "docker", "containerd", "containerd-rootless", "podman", "crio", "buildkit", "k3s")
	}
	add(data, "/var/lib", "docker", "containerd", "containers")
	if home, err := os.UserHomeDir(); err == nil {
		add(socket, home, ".docker/run", ".docker/desktop", ".colima", ".lima", ".orbstack/run", ".rd/docker.sock",
			"Library/Containers/com.docker.docker")
		add(data, home, ".local/share/docker", ".local/share/containers")
	}
	return paths
}

// refuseExposure fails if a mount is, contains or lies in a hidden path, or lets
// the sandbox point that path somewhere else.
func refuseExposure(mounts []*userMount, hidden []Protected) error {
	for _, h := range hidden {
		if h.Path == "" {
			continue
		}
		r := trace(h.Path)
		for _, m := range mounts {
			if m.Source == "" {
				continue
			}
			if problem := exposure(m, h, r); problem != "" {
				return fmt.Errorf("cannot mount %s: %s", m.name, problem)
			}
		}
	}
	return nil
}

func exposure(m *userMount, h Protected, r route) string {
	const never = "which no sandbox may reach, even read-only"
	if rel, ok := r.end.holds(m.Source); ok && rel == "." {
		return fmt.Sprintf("it is %s (%s), %s; remove this mount", h.What, h.Path, never)
	} else if ok {
		return fmt.Sprintf("it lies in %s (%s), %s; keep the files somewhere else", h.What, h.Path, never)
	}
	if _, ok := m.dir.holds(r.end.path); ok {
		return fmt.Sprintf("it contains %s (%s), %s; mount a narrower directory", h.What, h.Path, never)
	}
	if m.ReadOnly {
		return ""
	}
	for _, step := range r.steps {
		if rel, ok := m.dir.holds(step.path); ok && rel != "." {
			return fmt.Sprintf("the way to %s (%s) leads through %s, which the sandbox could replace; mount a narrower directory, or mount it read-only",
				h.What, h.Path, step.path)
		}
	}
	return ""
}
