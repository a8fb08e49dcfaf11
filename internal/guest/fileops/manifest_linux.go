package fileops

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

const (
	maxManifest  = 10_000    // entries in one, and ephemeral paths in all
	maxVariables = 120 << 10 // bytes in all, which keeps each under the kernel's limit
)

// Environment returns a copy of the variables of the manifests so far, which is never nil.
func (s *State) Environment() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Collect(maps.All(s.env))
}

// Apply puts a manifest in place. It records the ephemeral paths before it writes
// the files, so that no snapshot includes an ephemeral file.
func (c *Call) Apply(m files.Manifest) (Empty, error) {
	ephemeralPaths, err := c.check(m)
	if err == nil {
		err = c.State.add(m.Environment, ephemeralPaths)
	}
	if err != nil {
		return Empty{}, err
	}
	for _, d := range m.Directories {
		if _, err := c.Mkdir(files.MkdirRequest{Path: d.Path}); err != nil {
			return Empty{}, err
		}
	}
	for _, f := range m.Files {
		if err := c.writeFile(f); err != nil {
			return Empty{}, err
		}
	}
	// Directories get their modes last, since a mode may forbid the writing above.
	for _, d := range m.Directories {
		if mode, _ := parseMode(d.Mode, 0); d.Mode != "" {
			if err := c.At(d.Path, safepath.Change, func(p *safepath.Place) error { return p.Chmod(mode) }); err != nil {
				return Empty{}, err
			}
		}
	}
	return Empty{}, nil
}

// check returns the resolved paths to mark as ephemeral.
func (c *Call) check(m files.Manifest) (ephemeralPaths []string, err error) {
	if len(m.Directories)+len(m.Files)+len(m.Ephemeral) > maxManifest {
		return nil, badRequest("a manifest has at most %d entries", maxManifest)
	}
	entries := slices.Clone(m.Directories)
	for _, f := range m.Files {
		if _, err := f.Bytes(); err != nil {
			return nil, fileerr.Classify(f.Path, err)
		}
		entries = append(entries, files.Directory{Path: f.Path, Mode: f.Mode})
	}
	written := map[string]bool{}
	for _, e := range entries {
		resolved, err1 := c.Resolve(string(e.Path), safepath.Change)
		_, err2 := parseMode(e.Mode, 0)
		if err := cmp.Or(err1, err2); err != nil {
			return nil, fileerr.Classify(e.Path, err)
		} else if slices.Contains(c.Mounts, resolved) {
			return nil, fileerr.Errorf(files.InvalidPath, e.Path, "it is a mount, which a manifest cannot change")
		}
		written[resolved] = true
	}
	for _, name := range m.Ephemeral {
		link, err := c.Resolve(string(name), safepath.NoFollow)
		if err != nil {
			return nil, fileerr.Classify(name, err)
		}
		ephemeralPaths = append(ephemeralPaths, link)
		// An entry that is written through a link lands at its target.
		if target, err := c.Resolve(link, 0); err == nil && written[target] {
			ephemeralPaths = append(ephemeralPaths, target)
		}
	}
	if slices.ContainsFunc(ephemeralPaths, func(mark string) bool { return safepath.Within(c.Base, mark) }) {
		return nil, badRequest("the whole workspace cannot be ephemeral")
	}
	return ephemeralPaths, nil
}

// add records a manifest's variables and ephemeral paths, or fails and changes nothing.
func (s *State) add(variables map[string]string, ephemeralPaths []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	env, ephemeral := maps.Collect(maps.All(s.env)), maps.Collect(maps.All(s.ephemeral))
	for name, value := range variables {
		if !agentproto.IsVariableName(name) || strings.Contains(value, "\x00") {
			return badRequest("variable %.80q: a name has letters, digits and '_', no digit first, and a value has no NUL", name)
		}
		env[name] = value
	}
	for _, mark := range ephemeralPaths {
		ephemeral[mark] = true
	}
	size := -1 // as KEY=VALUE with a separator between two
	for name, value := range env {
		size += len(name) + len(value) + 2
	}
	if len(ephemeral) > maxManifest || size > maxVariables {
		return badRequest("a sandbox's manifests have at most %d ephemeral paths and %d KiB of variables in all", maxManifest, maxVariables>>10)
	}
	s.env, s.ephemeral = env, ephemeral
	return nil
}
