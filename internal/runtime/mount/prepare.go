package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// fileVersion identifies a file and its last change. No process can set a ctime, and
// a rename advances that of both the file and its directory.
type fileVersion struct {
	dev, ino uint64
	ctime    int64
	link     bool
}

func versionOf(path string) (fileVersion, error) {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return fileVersion{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	return fileVersion{uint64(st.Dev), st.Ino, st.Ctim.Nano(), st.Mode&unix.S_IFMT == unix.S_IFLNK}, nil //nolint:unconvert // Dev is narrower on macOS
}

// watch is the state of a guard's source before the sandbox started.
type watch struct {
	path         string
	parent, self fileVersion
}

// Prepare creates the guarded paths that are missing, such as a repository's
// hooks directory, and records the state that Verify compares against.
func (p *Plan) Prepare() error {
	if p.masked {
		if err := p.makeBlanks(); err != nil {
			return fmt.Errorf("cannot make what hidden paths show: %w", err)
		}
	}
	for _, b := range slices.Concat(p.binds, p.standIns) {
		if b.create == mustExist {
			continue
		}
		if err := create(b); err != nil {
			return fmt.Errorf("cannot create %q in order to make it read-only: %w; create it, mount read-only, or set writable_git on the mount", b.source(), err)
		}
	}
	p.watched = nil
	for _, path := range p.swappable {
		w := watch{path: path}
		var parentErr, selfErr error
		w.parent, parentErr = versionOf(filepath.Dir(w.path))
		w.self, selfErr = versionOf(w.path)
		if parentErr != nil || selfErr != nil || w.self.link {
			return changed(w.path)
		}
		p.watched = append(p.watched, w)
	}
	return nil
}

// Verify fails if the source of a guard or a confined mount may have been replaced since Prepare,
// even for a moment. A runtime mounts by name, so another sandbox that shares the
// directory could swap in a link and have any host path mounted instead. Call it
// once the mounts are made, and discard the sandbox on an error.
func (p *Plan) Verify() error {
	for _, w := range p.watched {
		self, selfErr := versionOf(w.path)
		parent, parentErr := versionOf(filepath.Dir(w.path))
		if selfErr != nil || parentErr != nil || self.link || self.dev != w.self.dev || self.ino != w.self.ino {
			return changed(w.path)
		}
		// Ordinary work in a directory changes only one of the two.
		if self != w.self && parent != w.parent {
			return changed(w.path)
		}
	}
	return nil
}

// ErrChanged is wrapped by the errors that a second try may not meet.
var ErrChanged = errors.New("changed while the sandbox was starting, so its mount cannot be trusted; try again")

func changed(path string) error { return fmt.Errorf("%q %w", path, ErrChanged) }

// create makes b's source, owned like its directory. Going through an os.Root
// keeps a link that has appeared since Resolve from leading out of the mount.
func create(b bind) (err error) {
	root, err := os.OpenRoot(b.in.Source)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()

	if b.create == emptyDir {
		err = root.Mkdir(b.rel, 0o755)
	} else {
		var f *os.File
		f, err = root.OpenFile(b.rel, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err == nil {
			err = f.Close()
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist): // by way of another mount or sandbox
		return nil
	case err != nil || os.Geteuid() != 0: // only root can give a file away
		return err
	}
	var parent unix.Stat_t
	if err := unix.Lstat(filepath.Dir(b.source()), &parent); err != nil {
		return err
	}
	return root.Lchown(b.rel, int(parent.Uid), int(parent.Gid))
}
