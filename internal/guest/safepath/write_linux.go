package safepath

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// FileMode is the mode of a new file, unless another is asked for.
const FileMode fs.FileMode = 0o644

// Append adds r to the file, which is created if need be.
func (p *Place) Append(r io.Reader, mode fs.FileMode) (int64, error) {
	f, _, err := p.openRegular(unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT, mode)
	if err != nil {
		return 0, err
	}
	n, err := io.Copy(f, r)
	return n, errors.Join(err, f.Close())
}

// Create writes r to a new file. Of several callers one succeeds and the others get
// EEXIST. A failure leaves no file.
func (p *Place) Create(r io.Reader, mode fs.FileMode) (int64, error) {
	f, err := p.open(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return 0, err
	}
	n, err := io.Copy(f, r)
	if err = errors.Join(err, f.Chmod(mode), f.Close()); err != nil {
		return 0, errors.Join(err, p.Remove())
	}
	return n, nil
}

// Replace makes r the file's content in one step. An existing file must be writable,
// and keeps its mode and owner; a new one gets mode.
//
// A file that cannot be swapped for a like one is rewritten in place: a mount point,
// another user's, or one in a directory that we cannot write.
func (p *Place) Replace(r io.Reader, mode fs.FileMode) (int64, error) {
	old, info, err := p.openRegular(unix.O_WRONLY, 0)
	if err == nil {
		defer old.Close()
		mode = info.Mode().Perm()
	} else if !errors.Is(err, unix.ENOENT) {
		return 0, err
	}
	draft := &Place{Path: p.Path, dir: p.dir, name: ".sallyport-" + rand.Text()}
	f, err := draft.open(unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600)
	if old != nil && (errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) || errors.Is(err, unix.ENOENT)) {
		return rewrite(old, r)
	} else if err != nil {
		return 0, err
	}
	defer f.Close()
	defer func() { _ = draft.Remove() }() // gone, if all went well

	n, err := io.Copy(f, r)
	if err != nil {
		return 0, err
	}
	if old != nil {
		owner := info.Sys().(*syscall.Stat_t)
		err = f.Chown(int(owner.Uid), int(owner.Gid))
	}
	if err == nil {
		err = f.Chmod(mode)
	}
	if err == nil {
		err = unix.Renameat(p.dir, draft.name, p.dir, p.name)
	}
	if err != nil && old != nil {
		return rewrite(old, io.NewSectionReader(f, 0, n))
	}
	return n, err
}

// rewrite cuts the file last, so that a stream which fails at once costs nothing.
func rewrite(f *os.File, r io.Reader) (int64, error) {
	n, err := io.Copy(f, r)
	if err != nil {
		return n, err
	}
	return n, f.Truncate(n)
}
