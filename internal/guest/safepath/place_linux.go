package safepath

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

const (
	pathOnly = unix.O_PATH | unix.O_DIRECTORY
	// kernelReadTimeout bounds the reading of a file such as /proc/kmsg, which blocks until the kernel logs something.
	kernelReadTimeout = 2 * time.Second
)

// Place is a name in an open directory. No method follows a link.
type Place struct {
	Path  string // absolute and without links, when it was found
	dir   int
	name  string
	shell bool // as in its View
}

// Close releases the directory.
func (p *Place) Close() { _ = unix.Close(p.dir) } // nothing was written through it

// sysOpenat is a variable for tests, which cannot change the kernel's settings.
var sysOpenat = unix.Openat

func openat(dir int, name string, flags int, mode fs.FileMode) (int, error) {
	for {
		fd, err := sysOpenat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, uint32(mode))
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

func (p *Place) open(flags int, mode fs.FileMode) (*os.File, error) {
	fd, err := openat(p.dir, p.name, flags, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), p.Path), nil
}

// Stat describes the file.
func (p *Place) Stat() (fs.FileInfo, error) {
	f, err := p.open(unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

// Readlink returns a link's target.
func (p *Place) Readlink() (string, error) {
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(p.dir, p.name, target)
	return string(target[:max(n, 0)]), err
}

// Symlink makes a link.
func (p *Place) Symlink(target string) error { return unix.Symlinkat(target, p.dir, p.name) }

// Open opens a regular file for reading.
func (p *Place) Open() (*os.File, fs.FileInfo, error) { return p.openRegular(unix.O_RDONLY, 0) }

func (p *Place) openRegular(flags int, mode fs.FileMode) (*os.File, fs.FileInfo, error) {
	// Check the type first, since merely opening a FIFO or a device has effects.
	if info, err := p.Stat(); err == nil && !p.mayOpen(info) {
		return nil, nil, notRegularError(info)
	}
	f, err := p.open(flags, mode)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !p.mayOpen(info) {
		err = notRegularError(info)
	}
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	if inKernelFS(p.dir) {
		_ = f.SetDeadline(time.Now().Add(kernelReadTimeout)) // a file that does not support deadlines never blocks
	}
	return f, info, nil
}

func (p *Place) mayOpen(info fs.FileInfo) bool {
	return info.Mode().IsRegular() || p.shell && isNull(info)
}

// isNull reports whether info is that of /dev/null, under any name.
func isNull(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeCharDevice != 0 && uint64(info.Sys().(*syscall.Stat_t).Rdev) == unix.Mkdev(1, 3) //nolint:unconvert // Rdev is narrower on some machines
}

func notRegularError(info fs.FileInfo) error {
	if info.IsDir() {
		return unix.EISDIR
	}
	return fileerr.Errorf(files.NotFile, "", "it is not a regular file")
}

// inKernelFS reports whether fd is in /proc, /sys or the like.
func inKernelFS(fd int) bool {
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil {
		return false
	}
	switch st.Type {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC:
		return true
	}
	return false
}

// Mkdir makes a directory, unless one is there.
func (p *Place) Mkdir(mode fs.FileMode) error {
	err := unix.Mkdirat(p.dir, p.name, uint32(mode))
	if err != nil {
		if info, statErr := p.Stat(); statErr == nil && info.IsDir() {
			return nil
		}
	}
	return err
}

// Chmod sets the permissions of a directory or regular file, which must be readable
// unless it has them already.
func (p *Place) Chmod(mode fs.FileMode) error {
	if info, err := p.Stat(); err != nil || info.Mode().Perm() == mode || isNull(info) {
		return err
	}
	f, err := p.open(unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Chmod(mode), f.Close())
}

// Remove removes a file, a link or an empty directory.
func (p *Place) Remove() error {
	err := unix.Unlinkat(p.dir, p.name, 0)
	if errors.Is(err, unix.EISDIR) {
		return unix.Unlinkat(p.dir, p.name, unix.AT_REMOVEDIR)
	}
	return err
}

// CheckRemovable fails if the user may not change the directory that holds p.
func (p *Place) CheckRemovable() error {
	// Unlike unix.Faccessat, the bare call never guesses from the mode. Without it, the change itself tells.
	if err := unix.Faccessat2(p.dir, ".", unix.W_OK, unix.AT_EACCESS); errors.Is(err, unix.EACCES) || errors.Is(err, unix.EROFS) {
		return err
	}
	return nil
}

// Sibling returns another name in p's directory. It lasts as long as p, and is not closed.
func (p *Place) Sibling(name string) *Place {
	return &Place{Path: path.Join(path.Dir(p.Path), name), dir: p.dir, name: name}
}

// Rename moves the file to another place, which must be free unless overwrite is set.
func (p *Place) Rename(to *Place, overwrite bool) error {
	if !overwrite {
		err := unix.Renameat2(p.dir, p.name, to.dir, to.name, unix.RENAME_NOREPLACE)
		if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
			return err
		}
		// Some file systems, such as NFS, lack the flag.
		if _, err := to.Stat(); !errors.Is(err, unix.ENOENT) {
			return cmp.Or[error](err, unix.EEXIST)
		}
	}
	return unix.Renameat(p.dir, p.name, to.dir, to.name)
}

// Root opens the directory at p.
func (p *Place) Root() (*os.Root, error) { return rootAt(p.dir, p.name, p.Path) }

// Parent opens the directory that holds p, and returns p's name in it.
func (p *Place) Parent() (*os.Root, string, error) {
	root, err := rootAt(p.dir, ".", path.Dir(p.Path))
	return root, p.name, err
}

// rootAt has to open by path, and so checks that it got the directory it meant.
func rootAt(dir int, name, resolved string) (*os.Root, error) {
	want, err := (&Place{dir: dir, name: name}).Stat()
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(resolved + "/.")
	if err != nil {
		return nil, err
	}
	if got, err := root.Stat("."); err != nil || !os.SameFile(got, want) {
		return nil, errors.Join(fileerr.Errorf(files.Failed, "", "it was moved while in use; try again"), root.Close())
	}
	return root, nil
}
