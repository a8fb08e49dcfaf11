package archive

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

// Pack writes the file or directory name, which is directly in root, to w. If name is
// "." it writes root's entries. Links are packed as links, and what vanishes meanwhile
// is left out. After a failure the archive has no end, so that no reader treats it as complete.
func Pack(ctx context.Context, w io.Writer, root *os.Root, name string, o Options) (files.Totals, error) {
	p := &packer{meter: newMeter(ctx, o), linked: map[[2]uint64]string{}}
	stream := &limitedWriter{w: w, limit: p.Limits.Stream}
	buffer := bufio.NewWriterSize(stream, bufferSize)
	end := buffer.Flush
	p.tar = tar.NewWriter(buffer)
	if o.Gzip {
		zip, _ := gzip.NewWriterLevel(buffer, gzip.BestSpeed) // the level is valid
		p.tar, end = tar.NewWriter(zip), func() error { return cmp.Or(zip.Close(), buffer.Flush()) }
	}
	err := p.mark(snapshotMark + snapshotVersion)
	if err == nil {
		err = p.top(root, name)
	}
	if err == nil {
		err = cmp.Or(p.mark(p.endMark()), p.tar.Close(), end())
	}
	return p.totals, cmp.Or(stream.err, ctx.Err(), err)
}

// Measure returns the totals that Pack would, without reading any file.
func Measure(ctx context.Context, root *os.Root, name string, o Options) (files.Totals, error) {
	o.Progress = nil
	p := &packer{meter: newMeter(ctx, o), linked: map[[2]uint64]string{}}
	err := p.top(root, name)
	return p.totals, cmp.Or(ctx.Err(), err)
}

type packer struct {
	*meter
	tar          *tar.Writer          // nil in measuring
	linked       map[[2]uint64]string // the first name of each file that has several
	pendingNames int                  // names read and not yet packed
}

func (p *packer) mark(comment string) error {
	if !p.Snapshot {
		return nil
	}
	return p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": comment}})
}

func (p *packer) top(root *os.Root, name string) error {
	if name == "." {
		return errorAt("", p.directory(root, "", 0))
	}
	return errorAt(name, p.entry(root, name, 1))
}

// errorAt returns err, if there is one, as a *files.Error.
func errorAt(name string, err error) error {
	if err == nil {
		return nil
	}
	return fileerr.Classify(files.Path(name), err)
}

func (p *packer) directory(dir *os.Root, full string, depth int) error {
	f, err := dir.Open(".")
	if err != nil {
		return err
	}
	names, err := f.Readdirnames(max(p.Limits.Entries-p.pendingNames, 0) + 1)
	_ = f.Close() // it was only read
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	p.pendingNames += len(names)
	if p.pendingNames > p.Limits.Entries {
		return fileerr.Errorf(files.TooLarge, "", "the archive would have over %d entries", p.Limits.Entries)
	}
	slices.Sort(names)
	for _, name := range names {
		p.pendingNames--
		if err := p.entry(dir, path.Join(full, name), depth+1); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errorAt(path.Join(full, name), err)
		}
	}
	return nil
}

func (p *packer) entry(dir *os.Root, full string, depth int) error {
	if err := p.Filter(full); errors.Is(err, fs.SkipDir) {
		return nil
	} else if err != nil {
		return err
	}
	if depth > maxDepth || len(full) >= maxName {
		return fileerr.Errorf(files.TooLarge, "", "it lies over %d levels deep, or its path has %d bytes or more", maxDepth, maxName)
	}
	name := path.Base(full)
	info, err := dir.Lstat(name)
	if err != nil {
		return err
	}
	h := &tar.Header{Name: full, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime().Truncate(time.Second)}
	switch info.Mode().Type() {
	case 0:
		return p.file(dir, h, info)
	case fs.ModeSymlink:
		if h.Linkname, err = dir.Readlink(name); err != nil {
			return err
		}
		h.Typeflag = tar.TypeSymlink
		return p.header(h)
	case fs.ModeDir:
		inner, err := openDir(dir, name)
		if err != nil {
			return err
		}
		defer inner.Close()
		h.Typeflag, h.Name = tar.TypeDir, full+"/"
		if err := p.header(h); err != nil {
			return err
		}
		return p.directory(inner, full, depth)
	}
	p.totals.Skipped++
	return nil
}

func (p *packer) header(h *tar.Header) error {
	if err := p.countEntry(h); err != nil || p.tar == nil {
		return err
	}
	return p.tar.WriteHeader(h)
}

func (p *packer) file(dir *os.Root, h *tar.Header, info fs.FileInfo) error {
	st := info.Sys().(*syscall.Stat_t)
	id := [2]uint64{uint64(st.Dev), st.Ino} //nolint:unconvert // Dev is narrower on macOS
	if first, ok := p.linked[id]; ok && st.Nlink > 1 {
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return p.header(h)
	}
	f, err := dir.OpenFile(path.Base(h.Name), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	opened, err := f.Stat()
	if err != nil {
		return err
	}
	// It may have been replaced since. A newer file will do, but not what a link leads to.
	if !os.SameFile(opened, info) {
		info, err = dir.Lstat(path.Base(h.Name))
		if err != nil || !os.SameFile(opened, info) {
			return errMoved
		}
	}
	if !opened.Mode().IsRegular() {
		return errMoved
	}
	if st.Nlink > 1 {
		p.linked[id] = h.Name
	}
	h.Typeflag, h.Size = tar.TypeReg, opened.Size()
	if err := p.header(h); err != nil {
		return err
	}
	if p.tar == nil {
		p.totals.Bytes += h.Size
		return nil
	}
	// What is appended meanwhile is left out.
	n, err := p.copy(p.tar, io.LimitReader(f, h.Size))
	if err == nil && n < h.Size {
		return fileerr.Errorf(files.Failed, "", "it shrank while it was read; try again")
	}
	return err
}

type limitedWriter struct {
	w           io.Writer
	size, limit int64
	err         error
}

func (l *limitedWriter) Write(p []byte) (n int, _ error) {
	l.size += int64(len(p))
	if l.size > l.limit {
		l.err = errStreamLimit(l.limit)
	} else {
		n, l.err = l.w.Write(p)
	}
	return n, l.err
}
