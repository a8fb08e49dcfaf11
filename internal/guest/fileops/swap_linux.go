package fileops

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

// swap exchanges the workspace's files for those of a snapshot, by steps that can each be undone.
type swap struct {
	root  *os.Root
	apart apart
	stage string
	undo  []func() error
	stuck bool // the stage holds files that could not be put back
}

func (s *swap) incoming(rel string) string { return path.Join(s.stage, "new", rel) }
func (s *swap) outgoing(rel string) string { return path.Join(s.stage, "old", rel) }

func (s *swap) run() error {
	err := s.clear(".")
	if err == nil {
		err = s.fill(".")
	}
	if err == nil {
		return nil
	}
	e := fileerr.Classify("", err)
	for _, undo := range slices.Backward(s.undo) {
		s.stuck = undo() != nil || s.stuck
	}
	if s.stuck {
		e.Message += "; some earlier files could not be put back, and are in " + s.outgoing(".")
	}
	return e
}

// each calls fn with the path of every entry in dir, as it would be below rel.
func (s *swap) each(dir, rel string, fn func(rel string) error) error {
	f, err := s.root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	names, err := f.Readdirnames(-1)
	if err := cmp.Or(err, f.Close()); err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if err := fn(path.Join(rel, name)); err != nil {
			return fileerr.Classify(files.Path(path.Join(rel, name)), err)
		}
	}
	return nil
}

// clear moves what is in dir to the stage.
func (s *swap) clear(dir string) error {
	return s.each(dir, dir, func(rel string) error {
		held, onTheWay := s.apart[rel]
		if held || strings.HasPrefix(rel, stagePrefix) {
			return nil
		}
		info, err := s.root.Lstat(rel)
		if err != nil {
			return err
		}
		if !onTheWay || !info.IsDir() {
			// An overlay file system cannot rename a directory that came with the image.
			if err := s.move(rel, s.outgoing(rel)); !errors.Is(err, syscall.EXDEV) || !info.IsDir() {
				return err
			}
		}
		if err := s.root.Mkdir(s.outgoing(rel), 0o700); err != nil {
			return err
		}
		if err := s.clear(rel); err != nil {
			return err
		}
		if err := s.root.Remove(rel); onTheWay && err != nil {
			return nil // it holds something that stays
		} else if err != nil {
			return err
		}
		s.undo = append(s.undo, func() error { return s.remake(rel, info) })
		return nil
	})
}

func (s *swap) remake(rel string, was fs.FileInfo) error {
	if err := s.root.Mkdir(rel, 0o700); err != nil {
		return err
	}
	owner := was.Sys().(*syscall.Stat_t)
	_ = s.root.Lchown(rel, int(owner.Uid), int(owner.Gid)) // only root can, and the files matter more
	return s.root.Chmod(rel, was.Mode().Perm())
}

// fill moves the snapshot's entries into dir, merging with the directories that stayed.
func (s *swap) fill(dir string) error {
	return s.each(s.incoming(dir), dir, func(rel string) error {
		stayed, err := s.root.Lstat(rel)
		if errors.Is(err, fs.ErrNotExist) {
			return s.move(s.incoming(rel), rel)
		} else if err != nil {
			return err
		}
		if info, err := s.root.Lstat(s.incoming(rel)); err != nil || !info.IsDir() || !stayed.IsDir() {
			return fileerr.Errorf(files.Exists, "", "the snapshot has a file here, but a mount or an ephemeral path needs a directory")
		}
		if err := s.root.Chmod(s.incoming(rel), 0o700); err != nil {
			return err
		}
		return s.fill(rel)
	})
}

func (s *swap) move(from, to string) error {
	err := s.rename(from, to)
	if err == nil {
		s.undo = append(s.undo, func() error { return s.rename(to, from) })
	}
	return err
}

// rename also moves a read-only directory, whose ".." it has to write.
func (s *swap) rename(from, to string) error {
	err := s.root.Rename(from, to)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	info, statErr := s.root.Lstat(from)
	if statErr != nil || !info.IsDir() || s.root.Chmod(from, info.Mode()|0o200) != nil {
		return err
	}
	if err = s.root.Rename(from, to); err != nil {
		to = from
	}
	_ = s.root.Chmod(to, info.Mode()) // it has just worked, and the move must be recorded either way
	return err
}

// cleanUp removes the stage. What it cannot, such as another user's files, stays there
// and out of later snapshots.
func (s *swap) cleanUp() {
	if s.stuck || s.root.RemoveAll(s.stage) == nil {
		return
	}
	var unlock func(string) error
	unlock = func(rel string) error {
		if info, err := s.root.Lstat(rel); err == nil && info.IsDir() {
			_ = s.root.Chmod(rel, 0o700)
			_ = s.each(rel, rel, unlock)
		}
		return nil
	}
	_ = unlock(s.stage)
	_ = s.root.RemoveAll(s.stage)
}
