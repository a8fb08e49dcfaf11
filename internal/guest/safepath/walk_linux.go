package safepath

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

const (
	maxDepth = 256     // each level holds a descriptor
	maxNames = 500_000 // held at once, over all levels
)

// Entry is a file met on a walk. Its Place is valid only during the visit.
type Entry struct {
	*Place
	Rel   string // from the top of the walk
	Depth int    // 1 for the top's own entries
	Info  fs.FileInfo
}

// Walk visits what is below the directory at p, depth first and in order of name.
// visit may return fs.SkipDir, for any entry, or fs.SkipAll. Links are not followed,
// and /proc and /sys are not entered from outside. What vanishes or may not be read
// is left out.
func (p *Place) Walk(ctx context.Context, visit func(Entry) error) error {
	dir, err := p.open(unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	w := walker{visit: visit, inKernel: inKernelFS(int(dir.Fd()))}
	if err := w.walk(ctx, dir, Entry{Place: p}); !errors.Is(err, fs.SkipAll) {
		return err
	}
	return nil
}

type walker struct {
	visit        func(Entry) error
	inKernel     bool
	pendingNames int
}

// walk closes dir.
func (w *walker) walk(ctx context.Context, dir *os.File, parent Entry) error {
	defer dir.Close()
	fd := int(dir.Fd())
	if !w.inKernel && inKernelFS(fd) {
		return nil
	}
	names, err := dir.Readdirnames(maxNames - w.pendingNames + 1)
	if err != nil && !errors.Is(err, io.EOF) && !isSkippable(err) {
		return err
	}
	w.pendingNames += len(names)
	defer func() { w.pendingNames -= len(names) }()
	if w.pendingNames > maxNames || parent.Depth >= maxDepth {
		return fileerr.Errorf(files.TooLarge, files.Path(parent.Path), "it has over %d entries or lies %d levels deep", maxNames, maxDepth)
	}
	slices.Sort(names)
	for _, name := range names {
		place := &Place{Path: path.Join(parent.Path, name), dir: fd, name: name}
		err := w.step(ctx, Entry{Place: place, Rel: path.Join(parent.Rel, name), Depth: parent.Depth + 1})
		if err != nil && !errors.Is(err, fs.SkipDir) && !isSkippable(err) {
			return err
		}
	}
	return nil
}

func (w *walker) step(ctx context.Context, e Entry) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := checkNotOwn(e.Path, 0); err != nil {
		return err
	}
	if e.Info, err = e.Stat(); err != nil {
		return err
	}
	if err := w.visit(e); err != nil || !e.Info.IsDir() {
		return err
	}
	dir, err := e.open(unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return w.walk(ctx, dir, e)
}

func isSkippable(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ESRCH)
}

// Contents visits the regular files of at most limit bytes at or below p, with their
// content. A file or directory is skipped if want rejects it, or if it cannot be read.
func (p *Place) Contents(ctx context.Context, limit int64, want func(Entry) bool, visit func(Entry, []byte) error) error {
	info, err := p.Stat()
	if err != nil {
		return err
	}
	if !info.IsDir() {
		e := Entry{Place: p, Rel: path.Base(p.Path), Info: info}
		data, err := p.ReadAll(limit)
		if errors.Is(err, files.TooLarge) || err == nil && !want(e) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(e, data); !errors.Is(err, fs.SkipAll) {
			return err
		}
		return nil
	}
	return p.Walk(ctx, func(e Entry) error {
		if !want(e) {
			return fs.SkipDir
		}
		if !e.Info.Mode().IsRegular() {
			return nil
		}
		if data, err := e.ReadAll(limit); err == nil {
			return visit(e, data)
		}
		return nil
	})
}

// PathFrom returns e's path below top, which is the name that the client gave the start of the walk.
func (e Entry) PathFrom(top string) string {
	if e.Depth == 0 {
		return top
	}
	return strings.TrimRight(top, "/") + "/" + e.Rel
}
