package docker

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

var contentHash = regexp.MustCompile(`^[0-9a-f]{12,}$`)

// Outdated implements runtime.Runtime. It goes by content, since a name can be given to another image.
func (r *Runtime) Outdated(ctx context.Context, p runtime.Plan) (bool, error) {
	found, err := r.find(ctx, p.Instance, roleSidecar)
	if err != nil || len(found) == 0 {
		return false, r.explain(err)
	}
	l := &launch{Runtime: r, plan: p}
	if err := inOrder(ctx, l.queryEngine, l.findSidecarImage); err != nil {
		return false, r.explain(err)
	}
	current, err := r.api.ImageInspect(ctx, l.sidecarImage)
	if err != nil {
		return false, r.explain(cannot("look for the sidecar's image", err))
	}
	return found[0].ImageID != current.ID, nil
}

// Prune removes the sidecar images and agent volumes of other versions that no
// container uses. It keeps those made after the given time, which a launcher of
// another version may be about to use; later, that one would just make them again.
// It also removes the built images that are out of use.
func (r *Runtime) Prune(ctx context.Context, keepAfter time.Time) error {
	l := &launch{Runtime: r}
	if err := inOrder(ctx, l.queryEngine, l.findAgent); err != nil {
		return r.explain(err)
	}
	proxy, err := r.proxyImage.get(ctx, func() (*proxyImage, error) { return newProxyImage(r.opts.BinDir, l.info.arch) })
	if err != nil {
		return err
	}
	outdated := func(name, prefix, current string) bool {
		hash, ok := strings.CutPrefix(name, prefix)
		return ok && contentHash.MatchString(hash) && name != current
	}

	// Nothing is forced, so the engine refuses whatever is in use.
	images, err := r.api.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", proxyRepository))})
	if err != nil {
		return r.explain(cannot("list images", err))
	}
	for _, img := range images {
		if len(img.RepoTags) != 1 || !outdated(shortName(img.RepoTags[0]), proxyRepository+":", proxy.tag) {
			continue
		}
		if info, err := r.api.ImageInspect(ctx, img.ID); err == nil && info.Metadata.LastTagTime.Before(keepAfter) {
			_, _ = r.api.ImageRemove(ctx, img.RepoTags[0], image.RemoveOptions{PruneChildren: true})
		}
	}
	volumes, err := r.api.VolumeList(ctx, volume.ListOptions{Filters: filters.NewArgs(filters.Arg("name", mount.AgentVolumePrefix))})
	for _, v := range volumes.Volumes {
		made, _ := time.Parse(time.RFC3339, v.CreatedAt)
		if outdated(v.Name, mount.AgentVolumePrefix, agentVolume(l.agentProgram)) && made.Before(keepAfter) {
			_ = r.api.VolumeRemove(ctx, v.Name, false)
		}
	}
	return r.explain(cmp.Or(cannot("list volumes", err), r.pruneBuilt(ctx, time.Now())))
}
