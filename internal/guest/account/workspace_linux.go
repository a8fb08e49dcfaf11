package account

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MakeWorkspace is MakeDir for a directory that u must be able to write. It also
// gives u one that is root's and holds nothing but the way to mounts, as a runtime
// leaves it. A mount never changes owner.
func (s System) MakeWorkspace(dir string, u User) error {
	t, err := s.tree()
	if err != nil {
		return err
	}
	resolved, ok := t.own(dir)
	if !ok {
		return s.MakeDir(dir, &u)
	}
	uid, err := t.owner(resolved)
	if errors.Is(err, os.ErrNotExist) {
		return t.give(resolved, u)
	} else if err != nil || uid != 0 {
		return err
	}
	f, err := os.Open(t.real(resolved))
	if err != nil {
		return err
	}
	defer f.Close()
	names, _ := f.Readdirnames(len(t.mounts) + 1) // an empty directory is an error here
	for _, name := range names {
		entry := filepath.Join(resolved, name) + "/"
		if !slices.ContainsFunc(t.mounts, func(m string) bool { return strings.HasPrefix(m+"/", entry) }) {
			return nil
		}
	}
	return t.give(resolved, u)
}
