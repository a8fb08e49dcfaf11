package fileapi

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/docker/go-units"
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

// collect lists the entries below top that filter takes, as far as the limits allow.
// It looks into a directory only if filter says to enter it.
func (c *aioCall) collect(top string, filter func(safepath.Entry) (take, enter bool)) (found []aiotypes.FileInfo, err error) {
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
			take, enter := filter(e)
			if take {
				size += len(top) + len(e.Rel)
				if len(found) == maxListed || size > maxReply {
					c.hint = new(fmt.Sprintf("Only the first %d entries are listed; ask for a smaller directory", len(found)))
					return fs.SkipAll
				}
				found = append(found, aioInfo(e.PathFrom(c.Abs(top)), e.Info))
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
			return cmp.Compare(valueOr(a.Size, 0), valueOr(b.Size, 0))
		case "modified":
			return cmp.Compare(a.ModifiedTime, b.ModifiedTime)
		case "type": // directories, which have no size, come first
			return cmp.Or(cmp.Compare(min(valueOr(a.Size, -1), 0), min(valueOr(b.Size, -1), 0)), cmp.Compare(a.Extension, b.Extension))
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
		if hidden(e) && !valueOr(req.ShowHidden, true) {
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
		if !valueOr(req.IncludeSize, true) {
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
	limit := valueOr(req.MaxResults, 5000)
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
		return glob.Match(e.Rel) && (!e.Info.IsDir() || !valueOr(req.FilesOnly, true)), glob.Reaches(e.Depth + 1)
	})
	sortInfos(found, cmp.Or(req.SortBy, "path"), req.SortDesc)
	result.Files, result.TotalCount = found[:min(len(found), limit)], len(found)
	result.Truncated = len(found) > limit || c.hint != nil
	for i := range result.Files {
		f := &result.Files[i]
		f.Permissions, f.Extension = "", ""
		if !valueOr(req.IncludeMetadata, true) {
			f.Size, f.ModifiedTime = nil, ""
		}
	}
	return result, err
}

const maxLine = 8192 // characters of a matching line

func aioSearch(c *aioCall, req aio.FileSearchRequest) (aio.FileSearchResult, error) {
	result := aio.FileSearchResult{File: req.File, Matches: []string{}, LineNumbers: []int{}}
	grep, err := fileops.GrepQuery{Pattern: req.Regex}.Compile()
	if err != nil {
		return result, err
	}
	err = c.At(files.Path(req.File), 0, func(p *safepath.Place) error {
		content, err := readText(p)
		for m := range grep.Matches(c.Context, []byte(content)) {
			if len(result.Matches) == maxListed {
				c.hint = new(fmt.Sprintf("Only the first %d matches are listed", maxListed))
				break
			}
			// From 0, as the start_line of a read.
			result.Matches, result.LineNumbers = append(result.Matches, m.Text(maxLine)), append(result.LineNumbers, m.Line-1)
		}
		return cmp.Or(err, c.Context.Err())
	})
	return result, err
}

func aioGrep(c *aioCall, req aio.FileGrepRequest) (aio.FileGrepResult, error) {
	result := aio.FileGrepResult{Path: req.Path, Pattern: req.Pattern, Matches: []aiotypes.GrepMatch{}}
	limit := valueOr(req.MaxResults, 500)
	fileSize, err := units.RAMInBytes(cmp.Or(req.MaxFileSize, "1M"))
	switch {
	case err != nil || fileSize < 0:
		return result, badField("max_file_size", "Input should be a size such as 500K or 1M")
	case limit < 1 || limit > 10_000:
		return result, badField("max_results", "Input should be 1 to 10000")
	case req.ContextBefore < 0 || req.ContextBefore > 20:
		return result, badField("context_before", "Input should be 0 to 20")
	case req.ContextAfter < 0 || req.ContextAfter > 20:
		return result, badField("context_after", "Input should be 0 to 20")
	case req.Offset < 0:
		return result, badField("offset", "Input should be 0 or more")
	case fileSize > files.MaxText:
		fileSize, c.hint = files.MaxText, new(fmt.Sprintf("Files over %d MiB were not searched", files.MaxText>>20))
	}
	grep, err := fileops.GrepQuery{Pattern: req.Pattern, Literal: req.FixedStrings, IgnoreCase: req.CaseInsensitive, Multiline: req.Multiline}.Compile()
	if err != nil {
		return result, err
	}
	want, err := grepFilter(req)
	if err != nil {
		return result, err
	}
	skip, size := req.Offset, 0
	visit := func(e safepath.Entry, data []byte) error {
		result.FilesSearched++
		counted := false
		for m := range grep.Matches(c.Context, data) {
			if skip > 0 {
				skip--
				continue
			}
			result.Truncated = len(result.Matches) == limit || size > maxReply
			if result.Truncated {
				return fs.SkipAll
			}
			match := aiotypes.GrepMatch{
				File: e.PathFrom(c.Abs(req.Path)), LineNumber: m.Line, LineContent: m.Text(maxLine),
				ContextBefore: m.Before(req.ContextBefore, maxLine), ContextAfter: m.After(req.ContextAfter, maxLine),
			}
			size += len(match.File) + len(match.LineContent) + len(strings.Join(match.ContextBefore, "")) + len(strings.Join(match.ContextAfter, ""))
			result.Matches = append(result.Matches, match)
			if !counted {
				result.FilesMatched, counted = result.FilesMatched+1, true
			}
		}
		return c.Context.Err()
	}
	err = c.At(files.Path(req.Path), 0, func(p *safepath.Place) error { return p.Contents(c.Context, fileSize, want, visit) })
	result.MatchCount = len(result.Matches)
	return result, err
}

func grepFilter(req aio.FileGrepRequest) (func(safepath.Entry) bool, error) {
	include, err1 := fileops.FloatingGlobs(req.Include)
	exclude, err2 := fileops.FloatingGlobs(req.Exclude)
	kind, err3 := fileops.GlobOfType(req.Type)
	return func(e safepath.Entry) bool {
		switch {
		case exclude.Match(e.Rel):
			return false
		case e.Info.IsDir():
			return valueOr(req.Recursive, true) && path.Base(e.Rel) != ".git"
		}
		return kind.Match(e.Rel) && (len(include) == 0 || include.Match(e.Rel))
	}, cmp.Or(err1, err2, err3)
}
