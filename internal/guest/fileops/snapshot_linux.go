package fileops

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"sallyport/api/files"
	"sallyport/internal/archive"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

// stagePrefix begins the name of the directory in the workspace where a restore works.
const stagePrefix = ".sallyport-restore-"

var errBusy = fileerr.Errorf(files.Busy, "", "another snapshot or restore is under way; try again when it has ended")

// exclusions holds the paths, from the workspace, that a snapshot omits and a restore
// leaves alone. They map to true, and the directories on the way to them to false.
type exclusions map[string]bool

func (c *Call) exclusions() exclusions {
	c.State.mu.Lock()
	defer c.State.mu.Unlock()
	a := exclusions{}
	for _, p := range slices.AppendSeq(slices.Clone(c.Mounts), maps.Keys(c.State.ephemeral)) {
		if rel, ok := strings.CutPrefix(p, c.Base+"/"); ok {
			for a[rel] = true; strings.Contains(rel, "/"); {
				rel = path.Dir(rel)
				a[rel] = a.covers(rel)
			}
		}
	}
	return a
}

// covers reports whether rel is at or below one of the paths.
func (a exclusions) covers(rel string) bool {
	for ; rel != "."; rel = path.Dir(rel) {
		if a[rel] {
			return true
		}
	}
	return false
}

func (a exclusions) filter(rel string) error {
	if a.covers(rel) || strings.HasPrefix(rel, stagePrefix) {
		return fs.SkipDir
	}
	return nil
}

// ownWorkspace refuses a workspace whose files are outside the sandbox. A snapshot
// would have none of them, and a restore would delete them.
func (c *Call) ownWorkspace(intent safepath.Intent, fn func(*os.Root) error) error {
	return c.At(files.Path(c.Base), intent, func(p *safepath.Place) error {
		if p.Path == "/" || p.Path != c.Base {
			return fileerr.Errorf(files.InvalidPath, "", "a snapshot needs a workspace that is neither / nor a link")
		} else if slices.ContainsFunc(c.Mounts, func(m string) bool { return safepath.Within(c.Base, m) }) {
			return fileerr.Errorf(files.InvalidPath, "", "the workspace is in a mount, which a snapshot leaves out; copy the files instead")
		}
		root, err := p.Root()
		if err != nil {
			return err
		}
		defer root.Close()
		return prefixErrorPath(c.Base, fn(root))
	})
}

// Snapshot sends the workspace as a tar. One that Restore would refuse is not made.
func (c *Call) Snapshot(req files.SnapshotRequest, sink Sink) error {
	return c.ownWorkspace(0, func(root *os.Root) error {
		// A manifest may mark a path while the snapshot is under way.
		filter := func(rel string) error {
			c.State.mu.Lock()
			defer c.State.mu.Unlock()
			if full := c.Base + "/" + rel; c.State.ephemeral[full] || slices.Contains(c.Mounts, full) || strings.HasPrefix(rel, stagePrefix) {
				return fs.SkipDir
			}
			return nil
		}
		if !c.State.restoreMu.TryRLock() {
			return errBusy
		}
		defer c.State.restoreMu.RUnlock()
		return c.pack(root, ".", archive.Options{Snapshot: true, Gzip: req.Gzip, Owners: archive.OwnersIfPermitted, Filter: filter}, sink)
	})
}

// Restore unpacks a snapshot beside the workspace's files, and only then swaps the two.
func (c *Call) Restore(snapshot io.Reader) (totals files.Totals, err error) {
	err = c.ownWorkspace(safepath.Change, func(root *os.Root) error {
		if !c.State.restoreMu.TryLock() {
			return errBusy
		}
		defer c.State.restoreMu.Unlock()
		s := &swap{root: root, exclusions: c.exclusions(), stage: stagePrefix + rand.Text()}
		defer s.cleanUp()
		if err := cmp.Or(root.Mkdir(s.stage, 0o700), root.Mkdir(s.incoming("."), 0o700), root.Mkdir(s.outgoing("."), 0o700)); err != nil {
			return err
		}
		incoming, err := root.OpenRoot(s.incoming(".") + "/.")
		if err != nil {
			return err
		}
		defer incoming.Close()
		o := archive.Options{Snapshot: true, Owners: archive.OwnersIfPermitted, Filter: s.exclusions.filter}
		if totals, err = archive.Unpack(c.Context, snapshot, incoming, o); err != nil {
			return err
		}
		c.State.EditMu.Lock()
		defer c.State.EditMu.Unlock()
		return s.run()
	})
	return totals, err
}

// swap exchanges the workspace's files for those of a snapshot, by steps that can each be undone.
type swap struct {
	root       *os.Root
	exclusions exclusions
	stage      string
	undo       []func() error
	undoFailed bool // the staging directory holds files that could not be put back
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
		s.undoFailed = undo() != nil || s.undoFailed
	}
	if s.undoFailed {
		e.Message += "; some earlier files could not be put back, and are in " + s.outgoing(".")
	}
	return e
}

// eachEntry calls fn with the path of every entry in dir, as it would be below rel.
func eachEntry(root *os.Root, dir, rel string, fn func(rel string) error) error {
	f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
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

// clear moves what is in dir to the staging directory.
func (s *swap) clear(dir string) error {
	return eachEntry(s.root, dir, dir, func(rel string) error {
		excluded, isAncestor := s.exclusions[rel]
		if excluded || strings.HasPrefix(rel, stagePrefix) {
			return nil
		}
		info, err := s.root.Lstat(rel)
		if err != nil {
			return err
		}
		if !isAncestor || !info.IsDir() {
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
		if err := s.root.Remove(rel); isAncestor && err != nil {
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
	return eachEntry(s.root, s.incoming(dir), dir, func(rel string) error {
		existing, err := s.root.Lstat(rel)
		if errors.Is(err, fs.ErrNotExist) {
			return s.move(s.incoming(rel), rel)
		} else if err != nil {
			return err
		}
		if info, err := s.root.Lstat(s.incoming(rel)); err != nil || !info.IsDir() || !existing.IsDir() {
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

// cleanUp removes the staging directory. What it cannot remove, such as another user's files,
// stays there and is left out of later snapshots.
func (s *swap) cleanUp() {
	if !s.undoFailed {
		removeAll(s.root, s.stage)
	}
}

// removeAll removes what it can of a temporary tree, read-only directories included.
func removeAll(root *os.Root, name string) {
	if root.RemoveAll(name) == nil {
		return
	}
	var unlock func(string) error
	unlock = func(rel string) error {
		if info, err := root.Lstat(rel); err == nil && info.IsDir() {
			_ = root.Chmod(rel, 0o700)
			_ = eachEntry(root, rel, rel, unlock)
		}
		return nil
	}
	_ = unlock(name)
	_ = root.RemoveAll(name)
}
