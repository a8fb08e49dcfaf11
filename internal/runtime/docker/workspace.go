package docker

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	cerrdefs "github.com/containerd/errdefs"
	dockermount "github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

// `docker system prune` deletes every stopped container, and after a reboot that is all of
// them. It spares volumes, so a sandbox that is meant to last has its workspace in one, and
// counts as stopped, and not as gone, for as long as there is a file in that.

const (
	workspace = agentproto.DefaultWorkspace
	// labelBinds keeps, on the volume, where the first container's mounts led.
	labelBinds = "sallyport.binds"
)

func workspaceVolume(instance string) string { return "sallyport-workspace-" + instance }

// addWorkspace gives a sandbox its volume, unless the user has mounted something there.
func (l *launch) addWorkspace(sandbox *spec) {
	if slices.ContainsFunc(sandbox.host.Mounts, func(m dockermount.Mount) bool { return mount.Within(workspace, m.Target) }) {
		return
	}
	m := volumeMount(workspaceVolume(l.plan.Instance), workspace, false, l.plan.Copy)
	m.VolumeOptions.Labels = maps.Clone(sandbox.config.Labels)
	m.VolumeOptions.Labels[labelHomePath], m.VolumeOptions.Labels[labelBinds] = l.opts.Home, l.askedBinds()
	sandbox.host.Mounts = slices.Insert(sandbox.host.Mounts, 0, m)
}

// askedBinds lists the host paths that the user's mounts resolve to.
func (l *launch) askedBinds() string {
	var sources []string
	for _, m := range l.mounts.Mounts {
		if slices.ContainsFunc(l.plan.Mounts, func(asked runtime.Mount) bool {
			return asked.HostPath != "" && path.Clean(asked.ContainerPath) == m.Target
		}) {
			sources = append(sources, m.Source)
		}
	}
	return fmt.Sprintf("%q", sources)
}

// workspaces lists the volumes that have all the given labels.
func (r *Runtime) workspaces(ctx context.Context, labels ...string) ([]*volume.Volume, error) {
	found, err := r.api.VolumeList(ctx, volume.ListOptions{Filters: withLabels(labels)})
	return found.Volumes, cannot("list volumes", err)
}

// removeWorkspace removes an instance's volume, if that has the label.
func (r *Runtime) removeWorkspace(ctx context.Context, instance, label string) error {
	unlock, err := r.shared.Lock(ctx, workspaceVolume(instance))
	if err != nil {
		return err
	}
	defer unlock()
	r.nonEmpty.Delete(instance)
	if found, err := r.workspaces(ctx, label, labelInstance+"="+instance); len(found) == 0 {
		return err
	}
	if err := r.api.VolumeRemove(ctx, workspaceVolume(instance), false); !cerrdefs.IsNotFound(err) {
		return cannot("remove the sandbox's workspace", err)
	}
	return nil
}

// checkWorkspace is for a sandbox that has lost its container. It returns errkind.Gone
// unless the workspace has a file in it.
func (r *Runtime) checkWorkspace(ctx context.Context, instance string) error {
	if _, known := r.nonEmpty.Load(instance); known {
		_, err := r.findWorkspace(ctx, instance)
		return err
	}
	return r.withWorkspace(ctx, instance, func(containerID string) error {
		body, _, err := r.api.CopyFromContainer(ctx, containerID, workspace)
		if err != nil {
			return cannot("read the sandbox's workspace", err)
		}
		defer body.Close()
		for entries := tar.NewReader(body); ; {
			switch h, err := entries.Next(); {
			case errors.Is(err, io.EOF):
				return errContainerRemoved
			case err != nil:
				return cannot("read the sandbox's workspace", err)
			case h.Typeflag != tar.TypeDir:
				r.nonEmpty.Store(instance, true)
				return nil
			}
		}
	})
}

func (r *Runtime) findWorkspace(ctx context.Context, instance string) (volume.Volume, error) {
	v, err := r.api.VolumeInspect(ctx, workspaceVolume(instance))
	if cerrdefs.IsNotFound(err) {
		return v, errContainerRemoved
	}
	return v, cannot("look for the sandbox's workspace", err)
}

// withWorkspace reaches the volume through a container that is never started.
func (r *Runtime) withWorkspace(ctx context.Context, instance string, use func(containerID string) error) error {
	unlock, err := r.shared.Lock(ctx, workspaceVolume(instance))
	if err != nil {
		return err
	}
	defer unlock()
	v, err := r.findWorkspace(ctx, instance)
	if err != nil {
		return err
	}
	l := &launch{Runtime: r, plan: runtime.Plan{ID: v.Labels[labelID], Instance: instance}}
	if err := inOrder(ctx, l.queryEngine, l.findSidecarImage); err != nil {
		return err
	}
	s := r.baseSpec(l.plan, roleFiller, l.sidecarImage, proxyPath)
	s.name, s.host.Mounts = "sallyport-read-"+rand.Text(), []dockermount.Mount{volumeMount(v.Name, workspace, true, true)}
	id, err := l.createFromProxyImage(ctx, s)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := detach(ctx)
		defer cancel()
		_ = r.remove(ctx, id) // else Remove finds it
	}()
	return use(id)
}

// recreate is Start for a sandbox that has lost its container.
func (r *Runtime) recreate(ctx context.Context, p runtime.Plan, progress func(runtime.Progress)) error {
	if err := r.checkWorkspace(ctx, p.Instance); err != nil {
		return r.explain(err)
	}
	v, err := r.findWorkspace(ctx, p.Instance)
	if err != nil {
		return r.explain(err)
	}
	l := &launch{Runtime: r, plan: p, progress: progress}
	// As in recheckMounts: a sandbox may have swapped one of the paths for a link.
	planSameMounts := func(ctx context.Context) error {
		if err := l.planMounts(ctx); err != nil || l.askedBinds() == v.Labels[labelBinds] {
			return err
		}
		return fmt.Errorf("its mounts led to %s, and now lead to %s; put those paths back, or save its files from the volume %s and remove it", v.Labels[labelBinds], l.askedBinds(), v.Name)
	}
	if err = r.removeContainers(ctx, p.Instance); err == nil { // its keeper may be left
		err = l.createAll(ctx, planSameMounts)
	}
	if err != nil {
		return r.explain(err)
	}
	r.nonEmpty.Delete(p.Instance)
	l.note("its container had been removed, perhaps by '" + l.brand().command() + " system prune'; the new one has " + workspace + " and the mounts, but no other file of the old")
	return nil
}

// CopyOut implements runtime.Runtime.
func (r *Runtime) CopyOut(ctx context.Context, instance, source string, w io.Writer) error {
	copyFrom := func(containerID string) error {
		body, _, err := r.api.CopyFromContainer(ctx, containerID, source)
		if cerrdefs.IsNotFound(err) {
			return errkind.NotFound.Errorf("the sandbox has no %.200q", source)
		} else if err != nil {
			return cannot(fmt.Sprintf("read %.200q", source), err)
		}
		defer body.Close()
		_, err = io.Copy(w, body)
		return err
	}
	c, err := r.sandboxContainer(ctx, instance)
	switch {
	case err == nil:
		err = copyFrom(c.ID)
	case errors.Is(err, errkind.Gone) && mount.Within(source, workspace):
		err = r.withWorkspace(ctx, instance, copyFrom)
	case errors.Is(err, errkind.Gone):
		err = errkind.NotFound.Errorf("the sandbox's container was removed, and only %s is left", workspace)
	}
	return r.explain(err)
}
