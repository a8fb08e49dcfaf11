package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	dockermount "github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"sallyport/internal/agentproto"
	"sallyport/internal/runtime/mount"
)

// Podman speaks Docker's API, but gives parts of it another meaning. This file has what
// makes a container the same there.

// forPodman returns s as Podman needs it, and makes the volumes that it would not label.
func (r *Runtime) forPodman(ctx context.Context, s spec) (*spec, error) {
	s.config.StopTimeout = new(0) // or a forced removal would first wait for a clean end
	// Otherwise containers.conf would decide who owns files, and could show the host's processes.
	s.host.UsernsMode, s.host.PidMode, s.host.UTSMode = "host", "private", "private"
	mounts := s.host.Mounts
	s.host.Mounts = nil
	for _, m := range mounts {
		if m.VolumeOptions != nil && m.VolumeOptions.Labels != nil {
			if _, err := r.api.VolumeCreate(ctx, volume.CreateOptions{Name: m.Source, Labels: m.VolumeOptions.Labels}); err != nil {
				return nil, cannot("create the volume "+m.Source, err)
			}
		}
		if err := addPodmanMount(&s.host, m); err != nil {
			return nil, err
		}
	}
	return &s, nil
}

// addPodmanMount prefers Binds, since Podman drops nocopy from Mounts. It reads either as
// text with no quoting: a comma in a path of Mounts would add options, even another source.
// A sandbox chooses the paths of guards, by where it leaves a repository.
func addPodmanMount(host *container.HostConfig, m dockermount.Mount) error {
	options := []string{"rw"}
	if m.ReadOnly {
		options = []string{"ro"}
	}
	m.BindOptions = nil
	if m.Type == dockermount.TypeBind && m.ReadOnly { // file systems below it would stay writable
		options, m.BindOptions = append(options, "bind"), &dockermount.BindOptions{NonRecursive: true}
	}
	noCopy := m.VolumeOptions != nil && m.VolumeOptions.NoCopy
	if noCopy {
		options = append(options, "nocopy")
	}
	switch paths := m.Source + m.Target; {
	case !strings.Contains(paths, ":"):
		host.Binds = append(host.Binds, m.Source+":"+m.Target+":"+strings.Join(options, ","))
	case !strings.ContainsAny(paths, ",\"\r\n") && !noCopy:
		host.Mounts = append(host.Mounts, m)
	default:
		return fmt.Errorf("cannot mount %q at %q: Podman would misread the colon together with the other punctuation; rename the directory", m.Source, m.Target)
	}
	return nil
}

// fitPodman has the sandbox's agent supply what Podman leaves out, unless the user has.
func (l *launch) fitPodman(sandbox *spec) error {
	addFlag := func(name string) { sandbox.config.Cmd = append(slices.Clip(sandbox.config.Cmd), "--"+name) }
	mounted := func(path string) bool {
		return slices.ContainsFunc(l.mounts.Mounts, func(m mount.Mount) bool { return mount.Within(path, m.Target) })
	}
	if !mounted("/etc/resolv.conf") {
		addFlag(agentproto.WriteResolverFlag)
	}
	if !mounted("/etc/hosts") {
		addFlag(agentproto.WriteHostsFlag)
	}
	switch profile := l.plan.Seccomp; {
	case profile == "" || profile == "default":
		addFlag(agentproto.RestrictCallsFlag)
	case profile == "unconfined":
	case l.opts.Endpoint.remote():
		return fmt.Errorf("cannot use the seccomp profile %s: the Podman at %s would take that path from its own machine; run the launcher there", profile, l.opts.Endpoint.Host)
	default: // Podman takes a profile's path, and not its text
		options := slices.DeleteFunc(sandbox.host.SecurityOpt, func(o string) bool { return strings.HasPrefix(o, "seccomp=") })
		sandbox.host.SecurityOpt = append(options, "seccomp="+profile)
	}
	return nil
}

// correctPodmanLimits is for rootless Podman, which reports the limits that root could set.
// It has only the cgroup controllers that systemd delegates.
func (r *Runtime) correctPodmanLimits(ctx context.Context, e *engine) error {
	var own struct {
		Host struct{ CgroupControllers []string }
	}
	if e.CgroupVersion == "2" && e.CgroupDriver == "systemd" {
		if err := r.askPodman(ctx, "info", &own); err != nil {
			return cannot("ask Podman for its cgroup controllers", err)
		}
	}
	has := func(controller string) bool { return slices.Contains(own.Host.CgroupControllers, controller) }
	e.MemoryLimit, e.SwapLimit, e.CPUCfsQuota, e.PidsLimit = has("memory"), e.SwapLimit && has("memory"), has("cpu"), has("pids")
	return nil
}

// askPodman reads a route of Podman's own API.
func (r *Runtime) askPodman(ctx context.Context, route string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+client.DummyHost+"/v5.0.0/libpod/"+route, nil)
	if err != nil {
		return err
	}
	response, err := r.api.HTTPClient().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return json.NewDecoder(io.LimitReader(response.Body, outputLimit)).Decode(reply)
}

// shortName takes off what Podman puts before the name of an image.
func shortName(image string) string {
	return strings.TrimPrefix(strings.TrimPrefix(image, "localhost/"), "docker.io/library/")
}
