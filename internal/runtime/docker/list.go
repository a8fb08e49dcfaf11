package docker

import (
	"context"
	goruntime "runtime"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"

	"sallyport/internal/runtime"
)

const (
	labelHomePath  = "sallyport.path"      // tells a home from a copy of it
	labelResolvers = "sallyport.resolvers" // of a sidecar that takes over this machine's
	// unusedSuffix ends the name of a sandbox that nobody has been given yet. The name is
	// the one thing about a container that can be changed.
	unusedSuffix = "-new"
)

// List implements runtime.Runtime.
func (r *Runtime) List(ctx context.Context) (map[string]runtime.Instance, error) {
	containers, err := r.containers(ctx)
	if err != nil {
		return nil, r.explain(err)
	}
	workspaces, err := r.workspaces(ctx, r.ours())
	if err != nil {
		return nil, r.explain(err)
	}
	instances := map[string]runtime.Instance{}
	part := func(labels map[string]string, edit func(*runtime.Instance)) {
		name := labels[labelInstance]
		i, seen := instances[name]
		if !seen {
			i = runtime.Instance{ID: labels[labelID], Home: labels[labelHomePath], Missing: true, Unused: true}
		}
		edit(&i)
		if name != "" {
			instances[name] = i
		}
	}
	for _, v := range workspaces {
		part(v.Labels, func(i *runtime.Instance) {
			i.Unused = false
			i.Created, _ = time.Parse(time.RFC3339, v.CreatedAt)
		})
	}
	resolvers := runtime.HostResolvers()
	for _, c := range containers {
		part(c.Labels, func(i *runtime.Instance) {
			switch roleOf(c) {
			case roleSandbox:
				_, i.Unused = usedName(c)
				i.ID, i.Missing, i.Image, i.Created = c.Labels[labelID], false, c.Image, time.Unix(c.Created, 0)
				i.Running, i.Paused = isRunning(c), c.State == container.StatePaused
			case roleSidecar:
				had, known := c.Labels[labelResolvers]
				i.Linked, i.OldResolvers = true, known && resolvers.Replace(runtime.Resolvers(had))
				i.Detached = c.NetworkSettings != nil && len(c.NetworkSettings.Networks) == 0
			}
		})
	}
	for _, name := range r.ready.instances() { // read last, since a pair is there before its containers
		if i, listed := instances[name]; listed {
			i.Ready = true
			instances[name] = i
		}
	}
	return instances, nil
}

// Paused implements runtime.Runtime.
func (r *Runtime) Paused(ctx context.Context, instance string) (bool, error) {
	c, err := r.sandboxContainer(ctx, instance)
	return c.State == container.StatePaused, r.explain(err)
}

// MarkUsed implements runtime.Runtime.
func (r *Runtime) MarkUsed(ctx context.Context, instance string) error {
	found, err := r.find(ctx, instance, roleSandbox)
	for _, c := range found {
		if name, unused := usedName(c); unused {
			err = cannot("rename the sandbox", r.api.ContainerRename(ctx, c.ID, name))
		}
	}
	return r.explain(err)
}

// usedName returns the name that a sandbox's container has once it is used, and whether
// it is not yet. A name that the user chose is never taken for the mark.
func usedName(c container.Summary) (name string, unused bool) {
	instance := c.Labels[labelInstance]
	for _, name := range c.Names {
		if strings.HasSuffix(name, instance[:min(6, len(instance))]+unusedSuffix) {
			return strings.TrimPrefix(strings.TrimSuffix(name, unusedSuffix), "/"), true
		}
	}
	return "", false
}

// labelResolvers notes which DNS servers the engine is about to give a sidecar. It gives
// those of its own machine, and never updates them.
func (r *Runtime) labelResolvers(sidecar *spec) *spec {
	if goruntime.GOOS == "linux" && !r.opts.Endpoint.remote() {
		sidecar.config.Labels[labelResolvers] = string(runtime.HostResolvers())
	}
	return sidecar
}
