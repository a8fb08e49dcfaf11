package mount

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"sallyport/internal/hide"
)

// maxHideEntries bounds the search for hidden paths. Unlike the search for repositories, it
// refuses the mount if it cannot finish.
const maxHideEntries = 500_000

// skippedByAnyDepth are the directories that a "**" does not enter.
var skippedByAnyDepth = []string{".git", "node_modules"}

// hideSearch finds what patterns match.
type hideSearch struct {
	*guards
	budget int
	found  []hostFile
	linked []linkedFile
}

// linkedFile is one that a pattern matches only by way of a link.
type linkedFile struct {
	hostFile
	link string
}

// findHidden returns the files to mask, none of which is a link.
func (g *guards) findHidden() ([]hostFile, error) {
	s := &hideSearch{guards: g, budget: maxHideEntries}
	var asked []string
	for _, m := range g.mounts {
		if len(m.hide) == 0 || m.Source == "" || !m.dir.info.IsDir() {
			continue
		}
		if err := s.walk(m.Source, hide.Start(m.hide), ""); err != nil {
			return nil, fmt.Errorf("cannot find what to hide in %s: %w", m.name, err)
		}
		asked = append(asked, m.hide...)
	}
	for _, file := range s.linked {
		// Hiding it unasked would last only until a sandbox has replaced the link.
		if !slices.ContainsFunc(s.found, func(f hostFile) bool { return Within(file.path, f.path) }) {
			return nil, fmt.Errorf("cannot hide what the symbolic link %q leads to; add the path of %q itself to hide", file.link, file.path)
		}
	}
	for _, pattern := range asked {
		if !slices.ContainsFunc(s.found, func(f hostFile) bool { return s.matches(pattern, f) }) {
			g.notef("%q matches no file in the mounts, and one that appears later is not hidden", pattern)
		}
	}
	return s.found, nil
}

func (s *hideSearch) matches(pattern string, file hostFile) bool {
	return slices.ContainsFunc(s.mounts, func(m *userMount) bool {
		rel, inside := relativeTo(file.path, m.Source)
		return inside && slices.Contains(m.hide, pattern) && hide.Match([]string{pattern}, rel)
	})
}

// walk searches dir, which has no links. link is the first that led there, if any did.
func (s *hideSearch) walk(dir string, at hide.Rest, link string) error {
	entries, err := s.entries(dir, at)
	if err != nil {
		return err
	}
	for _, e := range entries {
		inside, hidden := at.Enter(e.Name())
		isLink := e.Type()&fs.ModeSymlink != 0
		if isLink || slices.Contains(skippedByAnyDepth, e.Name()) {
			inside, _ = at.Explicit().Enter(e.Name()) // it counts only if a pattern names it
		}
		if !hidden && (len(inside) == 0 || !isLink && !e.IsDir()) {
			continue
		}
		file, via := statHostFile(filepath.Join(dir, e.Name())), link
		if isLink {
			via = cmp.Or(link, file.path)
			if file = trace(file.path).end; file.info == nil || len(s.places(file)) == 0 { // the sandbox cannot follow it
				continue
			}
		}
		switch {
		case file.info == nil || file.isLink():
			return changed(file.path)
		case hidden && via != "":
			s.linked = append(s.linked, linkedFile{file, via})
		case hidden:
			s.found = append(s.found, file)
		case file.info.IsDir():
			if err := s.walk(file.path, inside, via); err != nil {
				return err
			}
		}
	}
	return nil
}

// entries lists those of dir that may match. Without wildcards, the directory is not read.
func (s *hideSearch) entries(dir string, at hide.Rest) (entries []fs.DirEntry, err error) {
	names, exact := at.Names()
	if !exact {
		entries, err = os.ReadDir(dir)
	}
	for _, name := range names {
		info, statErr := os.Lstat(filepath.Join(dir, name))
		if statErr == nil {
			entries = append(entries, fs.FileInfoToDirEntry(info))
		} else if !errors.Is(statErr, fs.ErrNotExist) && !errors.Is(statErr, syscall.ENAMETOOLONG) {
			err = statErr
		}
	}
	if s.budget -= len(entries) + 1; s.budget < 0 {
		return nil, fmt.Errorf("it has over %d entries to search; narrow the patterns", maxHideEntries)
	} else if err != nil { // root in the sandbox may well be able to read it
		return nil, fmt.Errorf("%q; make that readable, or hide it as a whole", err.Error())
	}
	return entries, nil
}
