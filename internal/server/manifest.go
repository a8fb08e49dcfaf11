package server

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"sallyport/api/files"
	"sallyport/internal/agentclient"
	"sallyport/internal/errkind"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

// Bounds on what a sandbox's manifests leave in the database.
const (
	maxManifests = 1 << 20 // bytes of JSON
	maxEphemeral = 10_000
)

// applyManifest puts m in place. Its variables and ephemeral marks outlast a restart.
func applyManifest(ctx context.Context, sb *sandbox.Sandbox, m files.Manifest) error {
	agent, err := filesOf(sb)
	if err != nil {
		return err
	}
	if _, err := mergeManifest(sb.Stored().Manifests, m); err != nil {
		return err
	}
	err = agent.Apply(ctx, m)
	switch {
	case err == nil:
		return storeManifest(sb, m)
	case len(m.Ephemeral) == 0, errors.Is(err, files.InvalidRequest), errors.Is(err, files.InvalidPath), errors.Is(err, files.ReadOnly):
		return err
	}
	// It may have failed half way, and what it wrote must still stay out of snapshots.
	ctx, cancel := context.WithTimeout(sb.Context(), time.Minute)
	defer cancel()
	if marks := (files.Manifest{Ephemeral: m.Ephemeral, User: m.User}); agent.Apply(ctx, marks) == nil {
		err = errors.Join(err, storeManifest(sb, marks))
	}
	return err
}

func storeManifest(sb *sandbox.Sandbox, m files.Manifest) error {
	return sb.Update(store.Change{}, func(stored *store.Sandbox) (err error) {
		stored.Manifests, err = mergeManifest(stored.Manifests, m)
		return err
	})
}

func mergeManifest(earlier store.Manifests, m files.Manifest) (store.Manifests, error) {
	merged := store.Manifests{Environment: map[string]string{}, Ephemeral: slices.Concat(earlier.Ephemeral, m.Ephemeral)}
	maps.Copy(merged.Environment, earlier.Environment)
	maps.Copy(merged.Environment, m.Environment)
	slices.Sort(merged.Ephemeral)
	merged.Ephemeral = slices.Compact(merged.Ephemeral)
	if encoded, _ := json.Marshal(merged); len(encoded) > maxManifests || len(merged.Ephemeral) > maxEphemeral {
		return earlier, errkind.Invalid.Errorf("a sandbox's manifests may have %d ephemeral paths, and %d KiB of those and variables, in all", maxEphemeral, maxManifests>>10)
	}
	return merged, nil
}

// workspaceOf is filesOf for a snapshot or a restore: it first gives the agent its ephemeral
// marks again. Doing that here and not at a start means that a mark which no longer
// resolves fails the snapshot, and does not keep the sandbox from starting.
func workspaceOf(ctx context.Context, sb *sandbox.Sandbox, user string) (*agentclient.Files, error) {
	agent, err := filesOf(sb)
	if marks := sb.Stored().Manifests.Ephemeral; err == nil && len(marks) > 0 {
		err = agent.Apply(ctx, files.Manifest{Ephemeral: marks, User: user})
	}
	return agent, err
}
