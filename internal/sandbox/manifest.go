package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"sallyport/api/files"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
	"sallyport/internal/store"
)

// Bounds on what a sandbox's manifests leave in the database.
const (
	maxLasting   = 1 << 20 // bytes of JSON
	maxEphemeral = 10_000
)

// lasting is the part of a sandbox's manifests that its agent forgets at a restart.
type lasting struct {
	Environment map[string]string `json:"environment,omitempty"`
	Ephemeral   []files.Path      `json:"ephemeral,omitempty"`
}

func (l lasting) with(m files.Manifest) (lasting, error) {
	next := lasting{map[string]string{}, slices.Concat(l.Ephemeral, m.Ephemeral)}
	maps.Copy(next.Environment, l.Environment)
	maps.Copy(next.Environment, m.Environment)
	slices.Sort(next.Ephemeral)
	next.Ephemeral = slices.Compact(next.Ephemeral)
	if encoded, _ := json.Marshal(next); len(encoded) > maxLasting || len(next.Ephemeral) > maxEphemeral {
		return l, errkind.Invalid.Errorf("a sandbox's manifests may have %d ephemeral paths, and %d KiB of those and variables, in all", maxEphemeral, maxLasting>>10)
	}
	return next, nil
}

// addTools adds the settings of commands and file operations, and the manifests' variables.
func (d *document) addTools(to *agentproto.Defaults) {
	tools, env := d.Spec.Config.Tools, d.Manifests.Environment
	to.CommandTimeout, to.ExtraPaths = tools.CommandTimeout, tools.ExtraPaths
	for _, name := range slices.Sorted(maps.Keys(env)) {
		to.Env, to.Listed = append(to.Env, name+"="+env[name]), append(to.Listed, name)
	}
}

// Files returns a client for the sandbox's file operations.
func (f *Fleet) Files(id, instance string) (*agentclient.Files, error) {
	b, err := f.reachable(id, instance)
	if err != nil {
		return nil, err
	}
	return b.files(), nil
}

func (b *box) files() *agentclient.Files {
	return agentclient.NewFiles(roundTripper(b.toAgent), agentURL)
}

func (b *box) manifests() lasting {
	b.fleet.mu.Lock()
	defer b.fleet.mu.Unlock()
	return b.doc.Manifests
}

// ApplyManifest puts m in place. Its variables and ephemeral marks outlast a restart.
func (f *Fleet) ApplyManifest(ctx context.Context, id, instance string, m files.Manifest) error {
	b, err := f.reachable(id, instance)
	if err != nil {
		return err
	}
	if _, err := b.manifests().with(m); err != nil {
		return err
	}
	// op is not held meanwhile, or a sandbox could put off its own removal.
	err = b.files().Apply(ctx, m)
	switch {
	case err == nil:
		return b.keep(m)
	case len(m.Ephemeral) == 0, errors.Is(err, files.InvalidRequest), errors.Is(err, files.InvalidPath), errors.Is(err, files.ReadOnly):
		return err
	}
	// It may have failed half way, and what it wrote must still stay out of snapshots.
	ctx, cancel := context.WithTimeout(b.ctx, startTimeout)
	defer cancel()
	if marks := (files.Manifest{Ephemeral: m.Ephemeral, User: m.User}); b.files().Apply(ctx, marks) == nil {
		err = errors.Join(err, b.keep(marks))
	}
	return err
}

func (b *box) keep(m files.Manifest) error {
	b.op.Lock()
	defer b.op.Unlock()
	if b.removed() {
		return b.errRemoved()
	}
	next, err := b.doc.Manifests.with(m)
	if err != nil {
		return err
	}
	return b.save(store.Change{}, func(d *document) { d.Manifests = next })
}

// Workspace is Files for a snapshot or a restore: it first gives the agent its ephemeral
// marks again. Doing that here and not at a start means that a mark which no longer
// resolves fails the snapshot, and does not keep the sandbox from starting.
func (f *Fleet) Workspace(ctx context.Context, id, instance, user string) (*agentclient.Files, error) {
	b, err := f.reachable(id, instance)
	if err != nil {
		return nil, err
	}
	if marks := b.manifests().Ephemeral; len(marks) > 0 {
		err = b.files().Apply(ctx, files.Manifest{Ephemeral: marks, User: user})
	}
	return b.files(), err
}
