package sandbox

import (
	"maps"
	"slices"

	"sallyport/internal/secret"
	"sallyport/internal/secret/kept"
	"sallyport/internal/store"
)

// recallPlaceholders gives each secret that is new to one of the user's sandboxes the
// placeholder that its name has in this home. Clients' sandboxes share none.
func (f *Fleet) recallPlaceholders(stored *store.Sandbox) error {
	if stored.Spec.Client != "" {
		return nil
	}
	placeholders, prefixes := map[string]string{}, map[string][]string{}
	maps.Copy(placeholders, stored.Placeholders)
	maps.Copy(prefixes, stored.Prefixes)
	for _, s := range stored.Spec.Config.Secrets {
		p, err := kept.For(f.Home, s) // which also notes a new prefix
		if err != nil {
			return err
		}
		if placeholders[s.Env] == "" {
			placeholders[s.Env], prefixes[s.Env] = p.Core, p.Prefixes
		}
	}
	stored.Placeholders, stored.Prefixes = placeholders, prefixes
	return nil
}

func secretFiles(secrets []secret.Secret) (paths []string) {
	for _, s := range secrets {
		if s.File != "" {
			paths = append(paths, s.File)
		}
	}
	return paths
}

// SetValues gives the sandbox's secrets these values, in memory, and keeps the others'.
// A sidecar that is running gets them with the next Enforce.
func (s *Sandbox) SetValues(values secret.ValueMap) {
	s.editUnsaved(func(stored *store.Sandbox) {
		secrets := slices.Clone(stored.Spec.Config.Secrets)
		for i := range secrets {
			if v := values[secrets[i].Env]; !v.IsZero() {
				secrets[i].Value = v
			}
		}
		stored.Spec.Config.Secrets = secrets
	})
}
