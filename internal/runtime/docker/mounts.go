package docker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	dockermount "github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/versions"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

// planMounts applies package mount's guards, with what only the engine knows.
func (l *launch) planMounts(ctx context.Context) (err error) {
	r, e, p := l.Runtime, l.info, l.plan
	req := mount.Request{
		Mounts:      slices.Clone(p.Mounts),
		VolumePaths: map[string]string{},
		Blanks:      filepath.Join(r.opts.Home, mount.BlanksName),
		Unconfined:  p.Seccomp == "unconfined",
		Hidden: append(slices.Concat(r.opts.Endpoint.Protected(), r.opts.Hidden),
			mount.Protected{Path: e.DockerRootDir, What: string(r.brand()) + "'s data"},
			mount.Protected{Path: r.opts.Home, What: "the Sallyport home"},
		),
		ReadOnly: []mount.Protected{
			{Path: p.ConfigPath, What: "the config file"},
			{Path: locate(r.opts.BinDir, runtime.AgentProgram, e.arch), What: "the agent of future sandboxes"},
		},
	}
	req.Hidden = append(req.Hidden, mount.SecretFiles(p)...)
	if p.ProxyImage == "" {
		req.ReadOnly = append(req.ReadOnly, mount.Protected{Path: locate(r.opts.BinDir, runtime.ProxyProgram, e.arch), What: "the proxy of future sandboxes"})
	}
	if filepath.IsAbs(p.Seccomp) {
		req.ReadOnly = append(req.ReadOnly, mount.Protected{Path: p.Seccomp, What: "the seccomp profile"})
	}
	for i, m := range req.Mounts {
		source := m.HostPath
		if m.Volume != "" {
			path, readOnly, err := r.volumePath(ctx, m.Volume)
			if err != nil {
				return err
			}
			source, req.VolumePaths[m.Volume] = path, path
			req.Mounts[i].ReadOnly = m.ReadOnly || readOnly
		}
		if source != "" && r.opts.Endpoint.remote() {
			return fmt.Errorf("cannot mount %s: the engine at %s would take that path from its own machine, where it cannot be checked; use a named volume, or run the launcher there",
				source, r.opts.Endpoint.Host)
		}
	}
	if l.mounts, err = mount.Resolve(req); err != nil {
		return err
	}
	if p.Docker && l.mounts.Hides() {
		return errors.New("a sandbox with an engine of its own may unmount anything, so nothing can be hidden from it; leave out hide or --docker")
	}
	l.note(l.mounts.Notes...)
	return l.checkAccess()
}

// hostFileSystems are the file system types that show the host without being a bind.
var hostFileSystems = []string{"proc", "sysfs", "devtmpfs", "overlay", "cgroup", "cgroup2", "debugfs", "tracefs", "securityfs", "bpf"}

// volumePath returns the host path that a volume binds, or "" for an ordinary
// volume or one that the engine has yet to create.
func (r *Runtime) volumePath(ctx context.Context, name string) (path string, readOnly bool, err error) {
	v, err := r.api.VolumeInspect(ctx, name)
	if cerrdefs.IsNotFound(err) {
		return "", false, nil
	}
	if err != nil || v.Driver != "local" {
		return "", false, cannot("inspect the volume "+name, err)
	}
	options := strings.Split(v.Options["o"], ",")
	if slices.Contains(options, "bind") || slices.Contains(options, "rbind") {
		return v.Options["device"], slices.Contains(options, "ro"), nil
	}
	if kind := v.Options["type"]; slices.Contains(hostFileSystems, kind) {
		return "", false, fmt.Errorf("cannot mount the volume %s: its type, %s, can expose the host; use an ordinary volume", name, kind)
	}
	return "", false, nil
}

// engineMounts translates a plan. Unlike Binds, Mounts never create a missing source.
func engineMounts(plan *mount.Plan, apiVersion string) []dockermount.Mount {
	var out []dockermount.Mount
	for _, m := range plan.Mounts {
		if m.Volume != "" {
			// An image may seed an empty volume, but not a directory of the host.
			out = append(out, volumeMount(m.Volume, m.Target, m.ReadOnly, m.Source != ""))
			continue
		}
		out = append(out, dockermount.Mount{
			Type: dockermount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly,
			// Older engines leave file systems below a read-only bind writable, so leave those out.
			BindOptions: &dockermount.BindOptions{NonRecursive: m.ReadOnly && versions.LessThan(apiVersion, "1.44")},
		})
	}
	return out
}

// madeBinds returns the binds that a container was made with.
func (e *engine) madeBinds(c container.InspectResponse) (made []mount.Mount) {
	if e.podman { // which keeps no HostConfig.Mounts
		for _, m := range c.Mounts {
			if m.Type == dockermount.TypeBind {
				made = append(made, mount.Mount{Source: m.Source, Target: m.Destination, ReadOnly: !m.RW})
			}
		}
		return made
	}
	for _, m := range c.HostConfig.Mounts {
		if e.OperatingSystem == "Docker Desktop" && mount.Within(m.Source, desktopHostFiles) {
			m.Source = strings.TrimPrefix(m.Source, desktopHostFiles)
		}
		if m.Type == dockermount.TypeBind {
			made = append(made, mount.Mount{Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly})
		}
	}
	return made
}

// desktopHostFiles is where Docker Desktop's virtual machine has the host's files.
const desktopHostFiles = "/host_mnt"

func volumeMount(name, target string, readOnly, noCopy bool) dockermount.Mount {
	return dockermount.Mount{
		Type: dockermount.TypeVolume, Source: name, Target: target, ReadOnly: readOnly,
		VolumeOptions: &dockermount.VolumeOptions{NoCopy: noCopy},
	}
}
