package fileops

import (
	"cmp"
	"io/fs"
	"path"
	"slices"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/safepath"
)

const (
	maxGrepFile = 1 << 20
	maxGrepLine = 200     // characters
	maxPaths    = 4 << 20 // bytes of paths in one result
)

// quota counts the entries of a result.
type quota struct{ entries, bytes int }

// take reports whether there is room for one more.
func (q *quota) take(bytes int) bool {
	q.entries, q.bytes = q.entries-1, q.bytes+bytes
	return q.entries >= 0 && q.bytes <= maxPaths
}

// top returns where a listing or a search starts, in the form that its results have.
func (c *Call) top(name files.Path) string {
	if name == "" || name == "." {
		return c.Base
	}
	return c.Abs(string(name))
}

// add returns fs.SkipAll if the listing was full.
func add(l *files.Listing, q *quota, top string, e safepath.Entry) error {
	info := describe(e.PathFrom(top), e.Place, e.Info)
	l.Truncated = !q.take(len(info.Path) + len(info.Target))
	if l.Truncated {
		return fs.SkipAll
	}
	l.Entries = append(l.Entries, info)
	return nil
}

// List goes level by level, so that one large directory cannot crowd out its neighbours.
func (c *Call) List(req files.ListRequest) (files.Listing, error) {
	result := files.Listing{Entries: []files.Info{}}
	limit, err := resultLimit(req.MaxResults, 500)
	if err != nil || req.Depth < 0 {
		return result, cmp.Or(err, badRequest("depth is 1 or more"))
	}
	top, room := c.top(req.Path), &quota{entries: limit}
	err = c.At(files.Path(top), 0, func(p *safepath.Place) error {
		for level, deeper := 1, true; deeper && !result.Truncated && level <= cmp.Or(req.Depth, 2); level++ {
			deeper = false
			err := p.Walk(c.Context, func(e safepath.Entry) error {
				if e.Depth < level {
					return nil
				}
				deeper = deeper || e.Info.IsDir()
				return cmp.Or(add(&result, room, top, e), fs.SkipDir)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	slices.SortFunc(result.Entries, func(a, b files.Info) int { return cmp.Compare(a.Path, b.Path) })
	return result, err
}

func isSkippedDir(e safepath.Entry) bool {
	return e.Info.IsDir() && slices.Contains(agentproto.SkippedDirs, path.Base(e.Rel))
}

// Glob finds paths.
func (c *Call) Glob(req files.GlobRequest) (files.Listing, error) {
	result := files.Listing{Entries: []files.Info{}}
	limit, err1 := resultLimit(req.MaxResults, 200)
	glob, err2 := FloatingGlob(req.Pattern)
	if err := cmp.Or(err1, err2); err != nil {
		return result, err
	}
	top, room := c.top(req.Path), &quota{entries: limit}
	err := c.At(files.Path(top), 0, func(p *safepath.Place) error {
		return p.Walk(c.Context, func(e safepath.Entry) error {
			if isSkippedDir(e) || !glob.Reaches(e.Depth) {
				return fs.SkipDir
			} else if glob.Match(e.Rel) && (req.IncludeDirs || !e.Info.IsDir()) {
				return add(&result, room, top, e)
			}
			return nil
		})
	})
	return result, err
}

// Grep finds lines.
func (c *Call) Grep(req files.GrepRequest) (files.GrepResult, error) {
	result := files.GrepResult{Matches: []files.Match{}}
	limit, err1 := resultLimit(req.MaxResults, 100)
	glob, err2 := FloatingGlob(cmp.Or(req.Glob, "*"))
	grep, err3 := GrepQuery{Pattern: req.Pattern, Literal: req.Literal, IgnoreCase: req.IgnoreCase}.Compile()
	if err := cmp.Or(err1, err2, err3); err != nil || req.Pattern == "" {
		return result, cmp.Or(err, badRequest("the pattern is empty"))
	}
	top, room := c.top(req.Path), &quota{entries: limit}
	want := func(e safepath.Entry) bool { return !isSkippedDir(e) && (e.Info.IsDir() || glob.Match(e.Rel)) }
	err := c.At(files.Path(top), 0, func(p *safepath.Place) error {
		return p.Contents(c.Context, maxGrepFile, want, func(e safepath.Entry, data []byte) error {
			name := files.Path(e.PathFrom(top))
			for m := range grep.Matches(c.Context, data) {
				result.Truncated = !room.take(len(name))
				if result.Truncated {
					return fs.SkipAll
				}
				result.Matches = append(result.Matches, files.Match{Path: name, Line: m.Line, Text: m.Text(maxGrepLine)})
			}
			return c.Context.Err()
		})
	})
	return result, err
}
