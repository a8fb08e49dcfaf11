package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"sallyport/internal/runtime"
)

// A built image is known by its name alone, sallyport-setup:HOME-KEY, since every container
// of it would inherit a label. The time at which it last got that name is that of its last use.
const (
	builtRepository = "sallyport-setup"
	// replacedMark follows the home in the name of one that a rebuild has replaced.
	replacedMark = "old-"

	noteUseEvery = time.Hour
	keepBuiltFor = 30 * 24 * time.Hour
	maxBuilt     = 20 // for each home
)

var _ runtime.Builder = (*Runtime)(nil)

func (r *Runtime) builtPrefix() string {
	return builtRepository + ":" + shortHash(sha256.Sum256([]byte(r.opts.HomeID))) + "-"
}

// FindBuilt implements runtime.Builder.
func (r *Runtime) FindBuilt(ctx context.Context, base, recipe string, progress func(runtime.Progress)) (b runtime.Built, err error) {
	from, err := r.ensureImage(ctx, base, progress)
	if err != nil {
		return b, r.explain(err)
	}
	b.Base, b.Name = from.ID, r.builtPrefix()+longHash(from.ID+"\n"+recipe)
	found, err := r.api.ImageInspect(ctx, b.Name)
	if cerrdefs.IsNotFound(err) {
		return b, nil
	}
	if b.ID = found.ID; err == nil && !found.Metadata.LastTagTime.IsZero() && time.Since(found.Metadata.LastTagTime) > noteUseEvery {
		_ = r.api.ImageTag(ctx, b.Name, b.Name) // else it may be made again sooner
	}
	return b, r.explain(cannot("look for the image of sandbox.setup", err))
}

// longHash is too long for anyone to find a second text for it.
func longHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:20])
}

// forImage leaves out of a sandbox's settings what a commit could not take back. The engine
// fills each empty setting of the new image from the container's.
func (s *spec) forImage(from runtime.Image) {
	s.config.Entrypoint, s.config.Cmd = slices.Concat(s.config.Entrypoint, s.config.Cmd), nil
	s.config.StopSignal = ""
	if from.User == "" { // which is root too
		s.config.User = ""
	}
}

// Commit implements runtime.Builder. Like create, it sees its call through.
func (r *Runtime) Commit(ctx context.Context, instance string, b runtime.Built) error {
	c, err := r.sandboxContainer(ctx, instance)
	if err != nil {
		return r.explain(err)
	}
	base, err := r.api.ImageInspect(ctx, b.Base)
	if err != nil {
		return r.explain(cannot("inspect the base image", err))
	}
	made := r.inspect(ctx, c.ID).Config
	if made == nil {
		return cmp.Or(ctx.Err(), errors.New("the engine does not describe the setup's sandbox"))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
	defer cancel()
	settings := settingsOf(base, made)
	if b.ID != "" { // without a name it could not be told from the user's own
		_ = r.api.ImageTag(ctx, b.ID, r.builtPrefix()+replacedMark+longHash(b.ID))
	}
	if _, err := r.api.ContainerCommit(ctx, c.ID, container.CommitOptions{Reference: b.Name, Config: &settings, Comment: "sandbox.setup"}); err != nil {
		return r.explain(cannot("save the result of sandbox.setup as an image", err))
	}
	_ = r.pruneBuilt(ctx, time.Now()) // else Prune does
	return nil
}

// settingsOf returns the settings that undo, in a commit, those of a container made from base.
// No engine lets a commit drop a label or a variable, so the container's own are left empty.
func settingsOf(base image.InspectResponse, made *container.Config) container.Config {
	settings := container.Config{Entrypoint: []string{}, Cmd: []string{}, Labels: map[string]string{}}
	for name := range made.Labels {
		settings.Labels[name] = ""
	}
	if c := base.Config; c != nil {
		settings.Entrypoint, settings.Cmd = append(settings.Entrypoint, c.Entrypoint...), append(settings.Cmd, c.Cmd...)
		settings.User, settings.WorkingDir, settings.StopSignal, settings.Healthcheck = c.User, c.WorkingDir, c.StopSignal, c.Healthcheck
		settings.Env = slices.Clone(c.Env)
		maps.Copy(settings.Labels, c.Labels)
	}
	for _, entry := range made.Env { // Podman adds some, its own proxy's among them
		name, _, _ := strings.Cut(entry, "=")
		if name != "PATH" && !slices.ContainsFunc(settings.Env, func(e string) bool { return strings.HasPrefix(e, name+"=") }) {
			settings.Env = append(settings.Env, name+"=")
		}
	}
	return settings
}

// builtImage is one name of a built image.
type builtImage struct {
	name string
	used time.Time
}

// pruneBuilt removes the built images that are out of use. Nothing is forced, so the engine
// keeps those that a container has.
func (r *Runtime) pruneBuilt(ctx context.Context, now time.Time) error {
	images, err := r.api.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", builtRepository))})
	var all []builtImage
	for _, img := range images {
		info, err := r.api.ImageInspect(ctx, img.ID)
		used := time.Unix(max(img.Created, info.Metadata.LastTagTime.Unix()), 0) // Podman keeps only the first
		for _, name := range img.RepoTags {
			if name = shortName(name); err == nil && strings.HasPrefix(name, builtRepository+":") {
				all = append(all, builtImage{name, used})
			}
		}
	}
	for _, name := range outOfUse(all, r.builtPrefix(), now) {
		_, _ = r.api.ImageRemove(ctx, name, image.RemoveOptions{})
	}
	return cannot("list images", err)
}

// outOfUse picks the images to remove. Age counts for every home's, since a home may have been deleted.
func outOfUse(all []builtImage, ours string, now time.Time) (names []string) {
	slices.SortFunc(all, func(a, b builtImage) int { return b.used.Compare(a.used) })
	kept := 0
	for _, img := range all {
		switch isOurs := strings.HasPrefix(img.name, ours); {
		case now.Sub(img.used) > keepBuiltFor, strings.HasPrefix(img.name, ours+replacedMark), isOurs && kept == maxBuilt:
			names = append(names, img.name)
		case isOurs:
			kept++
		}
	}
	return names
}
