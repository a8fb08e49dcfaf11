package process

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
)

// maxDepth bounds a walk of what a sandbox has left. Each level costs the daemon a
// descriptor and a path, and the sandbox chooses how many there are.
const maxDepth = 32

// remove deletes the directory, whatever modes and depth the sandbox gave to its part.
// No process of the sandbox's may be left.
func (d dir) remove() error {
	top, err := os.OpenRoot(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer top.Close()
	f := flattener{top: top, pending: []string{"."}}
	for len(f.pending) > 0 {
		name := f.pending[0]
		f.pending = f.pending[1:]
		if err := f.walk(top, name, name, 0); err != nil {
			return err
		}
	}
	return os.RemoveAll(string(d))
}

// flattener opens every directory to its owner, and moves those that lie too deep to
// the top. It follows no link.
type flattener struct {
	top     *os.Root
	pending []string // in top
}

// walk fails only if a tree stays too deep. os.RemoveAll reports any other trouble.
func (f *flattener) walk(parent *os.Root, name, full string, depth int) error {
	_ = parent.Chmod(name, 0o700)
	if depth == maxDepth {
		moved := rand.Text()
		f.pending = append(f.pending, moved)
		return f.top.Rename(full, moved)
	}
	here, err := parent.OpenRoot(name)
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	defer here.Close()
	list, err := here.Open(".")
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	defer list.Close()
	for {
		entries, _ := list.ReadDir(256)
		if len(entries) == 0 {
			return nil
		}
		for _, entry := range entries {
			if !entry.IsDir() {
				continue
			}
			if err := f.walk(here, entry.Name(), path.Join(full, entry.Name()), depth+1); err != nil {
				return err
			}
		}
	}
}
