package safepath

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"sallyport/api/files"
)

// Contents visits the regular files of at most limit bytes at or below p, with their
// content. A file or directory is left out unless want, and so is one that cannot be read.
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

// Shown returns e's path as it is spelled from top, the name by which its walk began.
func (e Entry) Shown(top string) string {
	if e.Depth == 0 {
		return top
	}
	return strings.TrimRight(top, "/") + "/" + e.Rel
}
