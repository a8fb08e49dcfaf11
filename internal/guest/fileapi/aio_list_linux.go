package fileapi

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sallyport/api/aiotypes"
	"sallyport/api/files"
	"sallyport/internal/aio"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

const (
	maxListed = 100_000
	maxReply  = 16 << 20 // of paths and lines in one listing or search
	// isoTime is what Python's isoformat gives. Its fixed width lets it sort as text.
	isoTime = "2006-01-02T15:04:05.000000"
)

// collect lists the entries below top that choose takes, as far as the limits allow.
// It looks into a directory only if choose says to enter it.
func (c *aioCall) collect(top string, choose func(safepath.Entry) (take, enter bool)) (found []aiotypes.FileInfo, err error) {
	found = []aiotypes.FileInfo{}
	size := 0
	err = c.At(files.Path(top), 0, func(p *safepath.Place) error {
		return p.Walk(c.Context, func(e safepath.Entry) error {
			if e.Info.Mode()&fs.ModeSymlink != 0 {
				// AIO describes a link by its target. One that leads nowhere stays as it is.
				_ = c.At(files.Path(e.Path), 0, func(target *safepath.Place) error {
					info, err := target.Stat()
					if err == nil {
						e.Info = info
					}
					return err
				})
			}
			take, enter := choose(e)
			if take {
				if size += len(top) + len(e.Rel); len(found) == maxListed || size > maxReply {
					c.hint = new(fmt.Sprintf("Only the first %d entries are listed; ask for a smaller directory", len(found)))
					return fs.SkipAll
				}
				found = append(found, aioInfo(e.Shown(c.Abs(top)), e.Info))
			}
			if !enter {
				return fs.SkipDir
			}
			return nil
		})
	})
	return found, err
}

func aioInfo(name string, info fs.FileInfo) aiotypes.FileInfo {
	f := aiotypes.FileInfo{Name: path.Base(name), Path: name, IsDirectory: info.IsDir(), ModifiedTime: info.ModTime().UTC().Format(isoTime)}
	f.Permissions = fmt.Sprintf("%03o", uint32(info.Mode().Perm()))
	if !f.IsDirectory {
		f.Size, f.Extension = new(info.Size()), extension(name)
	}
	return f
}

func extension(name string) string { return path.Ext(strings.TrimLeft(path.Base(name), ".")) }

func hidden(e safepath.Entry) bool { return strings.HasPrefix(path.Base(e.Rel), ".") }

// sortInfos keeps the order of the walk among equals, and for a key that it does not know.
func sortInfos(list []aiotypes.FileInfo, key string, descending bool) {
	slices.SortStableFunc(list, func(a, b aiotypes.FileInfo) int {
		switch key {
		case "name":
			return cmp.Compare(a.Name, b.Name)
		case "path":
			return cmp.Compare(a.Path, b.Path)
		case "size":
			return cmp.Compare(or(a.Size, 0), or(b.Size, 0))
		case "modified":
			return cmp.Compare(a.ModifiedTime, b.ModifiedTime)
		case "type": // directories, which have no size, come first
			return cmp.Or(cmp.Compare(min(or(a.Size, -1), 0), min(or(b.Size, -1), 0)), cmp.Compare(a.Extension, b.Extension))
		}
		return 0
	})
	if descending {
		slices.Reverse(list)
	}
}

func aioFind(c *aioCall, req aio.FileFindRequest) (aio.FileFindResult, error) {
	result := aio.FileFindResult{Path: req.Path, Files: []string{}}
	glob, err := fileops.FloatingGlob(req.Glob)
	if err != nil {
		return result, err
	}
	found, err := c.collect(req.Path, func(e safepath.Entry) (take, enter bool) { return !e.Info.IsDir() && glob.Match(e.Rel), true })
	for _, f := range found {
		result.Files = append(result.Files, f.Path)
	}
	return result, err
}

func aioList(c *aioCall, req aio.FileListRequest) (aio.FileListResult, error) {
	found, err := c.collect(req.Path, func(e safepath.Entry) (take, enter bool) {
		if hidden(e) && !or(req.ShowHidden, true) {
			return false, false
		}
		take = e.Info.IsDir() || len(req.FileTypes) == 0 || slices.Contains(req.FileTypes, extension(e.Rel))
		return take, req.Recursive && (req.MaxDepth == nil || e.Depth < *req.MaxDepth)
	})
	sortInfos(found, cmp.Or(req.SortBy, "name"), req.SortDesc)
	result := aio.FileListResult{Path: req.Path, Files: found, TotalCount: len(found)}
	for i := range found {
		if found[i].IsDirectory {
			result.DirectoryCount++
		}
		if !or(req.IncludeSize, true) {
			found[i].Size = nil
		}
		if !req.IncludePermissions {
			found[i].Permissions = ""
		}
	}
	result.FileCount = result.TotalCount - result.DirectoryCount
	return result, err
}

func aioGlob(c *aioCall, req aio.FileGlobRequest) (aio.FileGlobResult, error) {
	result := aio.FileGlobResult{Path: req.Path, Pattern: req.Pattern}
	limit := or(req.MaxResults, 5000)
	if limit < 1 || limit > 50_000 {
		return result, badField("max_results", "Input should be 1 to 50000")
	}
	glob, err := fileops.AnchoredGlob(req.Pattern)
	if err != nil {
		return result, err
	}
	exclude, err := fileops.FloatingGlobs(req.Exclude)
	if err != nil {
		return result, err
	}
	found, err := c.collect(req.Path, func(e safepath.Entry) (take, enter bool) {
		if hidden(e) && !req.IncludeHidden || exclude.Match(e.Rel) {
			return false, false
		}
		return glob.Match(e.Rel) && (!e.Info.IsDir() || !or(req.FilesOnly, true)), glob.Reaches(e.Depth + 1)
	})
	sortInfos(found, cmp.Or(req.SortBy, "path"), req.SortDesc)
	result.Files, result.TotalCount = found[:min(len(found), limit)], len(found)
	result.Truncated = len(found) > limit || c.hint != nil
	for i := range result.Files {
		f := &result.Files[i]
		f.Permissions, f.Extension = "", ""
		if !or(req.IncludeMetadata, true) {
			f.Size, f.ModifiedTime = nil, ""
		}
	}
	return result, err
}
