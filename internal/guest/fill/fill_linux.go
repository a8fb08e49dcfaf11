package fill

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sallyport/internal/workspace/gitindex"
)

// Files are written by several threads, a folder's worth each, since the kernel makes the files of one folder in turn.
const (
	maxBatchFiles = 256
	maxBatchBytes = 1 << 20
	maxWriters    = 4
)

type file struct {
	*tar.Header
	content io.Reader
}

type filler struct {
	top      int // descriptor
	uid, gid int
	foreign  bool // the files are not for the user who writes them
	stats    sync.Map
	indexes  map[string][]byte
}

// Unpack puts a tar of the launcher's into dir, for the given owner. Each folder comes before
// its files. An entry of an index whose inode is not 0 is given the stat of its file.
// Nothing else may be writing in dir, so it may be called only before the first command.
func Unpack(ctx context.Context, r io.Reader, dir string, uid, gid int) (err error) {
	f := &filler{uid: uid, gid: gid, foreign: uid != os.Geteuid() || gid != os.Getegid(), indexes: map[string][]byte{}}
	if f.top, err = unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	defer unix.Close(f.top)
	if err := f.own("."); err != nil {
		return err
	}
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(min(runtime.GOMAXPROCS(0), maxWriters))
	err = f.read(ctx, tar.NewReader(bufio.NewReaderSize(r, 256<<10)), writers)
	if err = cmp.Or(writers.Wait(), err); err != nil {
		return err
	}
	for name, index := range f.indexes {
		if err := f.writeIndex(name, index); err != nil {
			return err
		}
	}
	return nil
}

func (f *filler) read(ctx context.Context, in *tar.Reader, writers *errgroup.Group) error {
	var batch []file
	var size int64
	flush := func() {
		files := batch
		batch, size = nil, 0
		writers.Go(func() error {
			for _, one := range files {
				if err := f.write(one); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for ctx.Err() == nil {
		h, err := in.Next()
		switch {
		case errors.Is(err, io.EOF):
			flush()
			return nil
		case err != nil:
		case !filepath.IsLocal(h.Name):
			err = fmt.Errorf("%q is not in the workspace", h.Name)
		case h.Typeflag == tar.TypeDir:
			err = f.mkdir(h.Name)
		case strings.HasSuffix("/"+h.Name, "/.git/index"):
			f.indexes[h.Name], err = io.ReadAll(in)
		case h.Size > maxBatchBytes:
			err = f.write(file{h, in})
		default:
			if len(batch) >= maxBatchFiles || size > maxBatchBytes || len(batch) > 0 && path.Dir(batch[0].Name) != path.Dir(h.Name) {
				flush()
			}
			content := make([]byte, h.Size)
			_, err = io.ReadFull(in, content)
			batch, size = append(batch, file{h, bytes.NewReader(content)}), size+h.Size
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (f *filler) own(name string) error {
	if !f.foreign {
		return nil
	}
	return about(name, unix.Fchownat(f.top, name, f.uid, f.gid, unix.AT_SYMLINK_NOFOLLOW))
}

// mkdir accepts a folder that is there: the working directory, or one above a mount.
func (f *filler) mkdir(name string) error {
	if err := unix.Mkdirat(f.top, name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return about(name, err)
	}
	return f.own(name)
}

func (f *filler) write(one file) error {
	if one.Typeflag == tar.TypeSymlink {
		_ = unix.Unlinkat(f.top, one.Name, 0) // left by an attempt that was cut short
		return cmp.Or(about(one.Name, unix.Symlinkat(one.Linkname, f.top, one.Name)), f.own(one.Name))
	}
	fd, err := unix.Openat(f.top, one.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(one.Mode)&0o777)
	if err != nil {
		return about(one.Name, err)
	}
	out := os.NewFile(uintptr(fd), one.Name)
	_, err = io.Copy(out, one.content)
	if err == nil && f.foreign {
		err = unix.Fchown(fd, f.uid, f.gid)
	}
	if one.ModTime.Unix() > 0 {
		at := unix.NsecToTimespec(one.ModTime.UnixNano())
		_ = unix.UtimesNanoAt(f.top, one.Name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW) // not worth failing for
	}
	if st := new(unix.Stat_t); unix.Fstat(fd, st) == nil {
		f.stats.Store(one.Name, gitindex.Stat{
			Ctime: uint32(st.Ctim.Sec), CtimeNanos: uint32(st.Ctim.Nsec), Mtime: uint32(st.Mtim.Sec), MtimeNanos: uint32(st.Mtim.Nsec),
			Device: uint32(st.Dev), Inode: uint32(st.Ino), UID: st.Uid, GID: st.Gid, Size: uint32(st.Size),
		})
	}
	return cmp.Or(err, out.Close())
}

// writeIndex spares the first `git status` from reading every file.
func (f *filler) writeIndex(name string, index []byte) error {
	format := gitindex.FormatOf(index)
	entries, err := gitindex.Decode(format, index)
	if err != nil {
		return about(name, err)
	}
	prefix := strings.TrimSuffix(name, ".git/index")
	for i, e := range entries {
		entries[i].Stat = gitindex.Stat{}
		if stat, ok := f.stats.Load(prefix + e.Path); ok && e.Stat.Inode != 0 {
			entries[i].Stat = stat.(gitindex.Stat)
		}
	}
	return f.write(file{&tar.Header{Name: name, Mode: 0o644}, bytes.NewReader(gitindex.Encode(format, entries))})
}

func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}
