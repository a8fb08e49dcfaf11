package fileops

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"sallyport/api/files"
	"sallyport/internal/archive"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

// Sink returns the writer for an archive. It is called once the files are known to be readable and within the limits.
type Sink func(expected files.Totals) io.Writer

// Pack sends a file or directory as a tar.
func (c *Call) Pack(req files.PackRequest, owners archive.Owners, sink Sink) error {
	excluded, err := FloatingGlobs(req.Excluded())
	if err != nil {
		return err
	}
	// As in cp, a slash or a dot after a link follows it.
	follow := req.Follow || req.Contents || strings.HasSuffix(string(req.Path), "/")
	return c.At(req.Path, followIntent(follow), func(p *safepath.Place) error {
		if p.Path == "/" {
			return fileerr.Errorf(files.InvalidPath, "", "the whole file system cannot be copied; name a directory in it")
		}
		dir, open := path.Dir(p.Path), p.Parent
		if req.Contents {
			dir, open = p.Path, func() (*os.Root, string, error) {
				root, err := p.Root()
				return root, ".", err
			}
		}
		root, name, err := open()
		if err != nil {
			return err
		}
		defer root.Close()
		filter := func(entry string) error {
			full := path.Join(dir, entry)
			if rel, below := strings.CutPrefix(full, p.Path+"/"); below && excluded.Match(rel) {
				return fs.SkipDir
			}
			return c.Check(full, 0)
		}
		return prefixErrorPath(dir, c.pack(root, name, archive.Options{Owners: owners, Filter: filter}, sink))
	})
}

func (c *Call) pack(root *os.Root, name string, o archive.Options, sink Sink) error {
	expected, err := archive.Measure(c.Context, root, name, o)
	if err == nil {
		_, err = archive.Pack(c.Context, sink(expected), root, name, o)
	}
	return err
}

// prefixErrorPath makes the path in an archive's error, if there is one, a path in the sandbox.
func prefixErrorPath(dir string, err error) error {
	if err == nil {
		return nil
	}
	e := fileerr.Classify("", err)
	if e.Code != files.InvalidArchive {
		e.Path = files.Path(path.Join(dir, string(e.Path)))
	}
	return e
}

// Unpack unpacks a tar.
func (c *Call) Unpack(req files.UnpackRequest, tar io.Reader) (totals files.Totals, err error) {
	err = c.At(req.Path, safepath.Parents, func(p *safepath.Place) error {
		if req.Name == "" {
			if err := p.Mkdir(0o755); err != nil {
				return err
			}
		}
		dir, name := p.Path, string(req.Name)
		root, err := p.Root()
		if name != "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
			dir = path.Dir(p.Path)
			root, name, err = p.Parent()
		}
		if err != nil {
			return err
		}
		defer root.Close()
		writable := func(name string) error { return c.Check(path.Join(dir, name), safepath.Change) }
		o := archive.Options{Filter: writable}
		if req.Owners {
			o.Owners = archive.OwnersRequired
		}
		totals, err = archive.UnpackAs(c.Context, tar, root, name, o)
		return prefixErrorPath(dir, err)
	})
	return totals, err
}
