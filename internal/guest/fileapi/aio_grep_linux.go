package fileapi

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/docker/go-units"

	"sallyport/api/aiotypes"
	"sallyport/api/files"
	"sallyport/internal/aio"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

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
	limit := or(req.MaxResults, 500)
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
			if result.Truncated = len(result.Matches) == limit || size > maxReply; result.Truncated {
				return fs.SkipAll
			}
			match := aiotypes.GrepMatch{
				File: e.Shown(c.Abs(req.Path)), LineNumber: m.Line, LineContent: m.Text(maxLine),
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
			return or(req.Recursive, true) && path.Base(e.Rel) != ".git"
		}
		return kind.Match(e.Rel) && (len(include) == 0 || include.Match(e.Rel))
	}, cmp.Or(err1, err2, err3)
}
