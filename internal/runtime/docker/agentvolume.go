package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"runtime/debug"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

// The agent's volume holds <random>/sandbox-agent and the link "current" to that
// directory. The link is written last and is the only way that anyone names the
// agent, so a half-filled volume has no agent, and launchers that fill it at the
// same time never write to the same file.
const (
	agentLink = "current"
	agentPath = mount.AgentDir + "/" + agentLink + "/" + agentName
)

func agentVolume(agent *program) string { return mount.AgentVolumePrefix + shortHash(agent.sum) }

// ensureAgentVolume fills the agent's volume if the engine lacks it. Looking inside
// takes a container, so that is left until a sandbox fails to start.
func (r *Runtime) ensureAgentVolume(ctx context.Context, p runtime.Plan, agent *program, image string) error {
	if err := r.volumeLock.acquire(ctx); err != nil {
		return err
	}
	defer r.volumeLock.release()
	if _, err := r.api.VolumeInspect(ctx, agentVolume(agent)); !cerrdefs.IsNotFound(err) {
		return cannot("look for the agent's volume", err)
	}
	return r.fillLocked(ctx, p, agent, image)
}

// repairAgentVolume fills the agent's volume unless it is whole.
func (r *Runtime) repairAgentVolume(ctx context.Context, p runtime.Plan, agent *program, image string) error {
	if err := r.volumeLock.acquire(ctx); err != nil {
		return err
	}
	defer r.volumeLock.release()
	return r.fillLocked(ctx, p, agent, image)
}

// fillLocked reaches the volume through a container that is never started.
func (r *Runtime) fillLocked(ctx context.Context, p runtime.Plan, agent *program, image string) (err error) {
	id, _, err := r.create(ctx, r.fillerSpec(p, image, agentVolume(agent)))
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := detach(ctx)
		defer cancel()
		err = errors.Join(err, r.remove(ctx, id))
	}()

	whole := func() bool {
		_, err := r.api.ContainerStatPath(ctx, id, agentPath)
		return err == nil
	}
	if whole() {
		return nil
	}
	defer debug.FreeOSMemory() // as for the sidecar's image
	data, err := agent.read()
	if err != nil {
		return err
	}
	dir := rand.Text()
	content, err := archive(dirEntry(dir), fileEntry(dir+"/"+agentName, 0o755, data),
		entry{name: agentLink, kind: tar.TypeSymlink, mode: 0o777, link: dir})
	if err != nil {
		return err
	}
	err = r.api.CopyToContainer(ctx, id, mount.AgentDir, bytes.NewReader(content), container.CopyToContainerOptions{})
	if err != nil && !whole() { // another launcher may have won the race for the link
		return cannot("fill the agent's volume", err)
	}
	return nil
}
