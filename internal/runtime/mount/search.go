package mount

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Bounds on the search for repositories, which delays every start.
const (
	searchDepth   = 3
	searchEntries = 50_000
)

// walk visits root and the directories down to depth levels below it, shallowest
// first, and never follows a link. visit says whether to look inside. What could
// not be searched becomes a note.
func (g *guards) walk(root string, depth int, visit func(dir string) (descend bool, err error)) error {
	budget := searchEntries
	for level := []string{root}; len(level) > 0; depth-- {
		var next []string
		for _, dir := range level {
			descend, err := visit(dir)
			if err != nil {
				return err
			}
			if !descend || depth == 0 {
				continue
			}
			children, err := subdirectories(dir, &budget)
			switch {
			case errors.Is(err, errSearchTooLarge):
				g.notef("%q is too large to search in full; some repositories in it may be unguarded", root)
			case err != nil && !errors.Is(err, fs.ErrNotExist):
				g.notef("%q cannot be read, so any repository in it is unguarded", dir)
			}
			next = append(next, children...)
		}
		level = next
	}
	return nil
}

var errSearchTooLarge = errors.New("too many directory entries")

// subdirectories lists dir, and takes the entries that it reads out of budget.
func subdirectories(dir string, budget *int) ([]string, error) {
	if *budget <= 0 {
		return nil, errSearchTooLarge
	}
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()

	var dirs []string
	for *budget > 0 {
		entries, err := f.ReadDir(256)
		*budget -= len(entries)
		for _, e := range entries {
			if e.IsDir() {
				dirs = append(dirs, filepath.Join(dir, e.Name()))
			}
		}
		if errors.Is(err, io.EOF) {
			return dirs, nil
		}
		if err != nil {
			return dirs, err
		}
	}
	return dirs, errSearchTooLarge
}
