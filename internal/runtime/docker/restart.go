package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	dockermount "github.com/docker/docker/api/types/mount"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

// Start implements runtime.Runtime.
func (r *Runtime) Start(ctx context.Context, p runtime.Plan, progress func(runtime.Progress)) error {
	c, err := r.sandboxContainer(ctx, p.Instance)
	if err != nil {
		return r.explain(err)
	}
	l := &launch{Runtime: r, plan: p, progress: progress, sandboxID: c.ID}
	return r.explain(inOrder(ctx,
		// Someone may have started it by hand, and its agent must be a fresh one.
		func(ctx context.Context) error { return l.Stop(ctx, p.Instance) },
		l.unlink,
		l.queryEngine,
		inParallel(l.findAgent, l.findUplink, l.findSidecarImage),
		l.planMounts,
		l.recheckMounts,
		l.inStartSlot(
			l.createSidecar,
			inParallel(l.startSandbox, l.startSidecar, l.createLinker),
			l.link,
		),
	))
}

// recheckMounts holds the container's binds to a new plan. The engine resolves their
// paths at every start, and a sandbox may have swapped one for a link since.
func (l *launch) recheckMounts(ctx context.Context) error {
	info, err := l.api.ContainerInspect(ctx, l.sandboxID)
	if err != nil {
		return cannot("inspect the sandbox", err)
	}
	if info.ContainerJSONBase == nil || info.HostConfig == nil {
		return errors.New("the engine does not say what the sandbox mounts")
	}
	unplanned := slices.Clone(l.mounts.Mounts)
	for _, m := range info.HostConfig.Mounts {
		i := slices.IndexFunc(unplanned, func(p mount.Mount) bool { return p.Target == m.Target })
		if m.Type == dockermount.TypeBind && (i < 0 || unplanned[i].Source != m.Source || unplanned[i].ReadOnly && !m.ReadOnly) {
			return fmt.Errorf("its mount of %q is no longer what it was; put that path back, or save its files with 'docker cp' and remove it", m.Source)
		} else if i >= 0 {
			unplanned = slices.Delete(unplanned, i, i+1)
		}
	}
	for _, m := range unplanned {
		if m.ReadOnly {
			l.note(fmt.Sprintf("%q is newer than the sandbox, so it is not read-only there; only a new sandbox would protect it", m.Source))
		}
	}
	return l.mounts.Prepare()
}

// Stop implements runtime.Runtime.
func (r *Runtime) Stop(ctx context.Context, instance string) error {
	found, err := r.find(ctx, instance, roleSandbox)
	if err != nil || len(found) == 0 || !isRunning(found[0]) {
		return r.explain(err)
	}
	_ = r.api.ContainerKill(ctx, found[0].ID, "KILL") // it may have ended meanwhile
	ctx, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	_, err = r.wait(ctx, found[0].ID)
	return r.explain(cannot("stop the sandbox", err))
}
