package aio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	protocol "sallyport/internal/aio"

	"sallyport/api/aiotypes"
	"sallyport/internal/agentproto"
)

const (
	defaultGlobResults = 200
	defaultGrepResults = 100
	maxGrepResults     = 10_000 // the route's own limit
	maxGrepLine        = 200    // characters
)

// Found is the result of a listing or a search.
type Found[T any] struct {
	Items []T
	// Truncated means that more exist than Items holds.
	Truncated bool
	// Incomplete means that more may exist: the server reached its own limit on
	// entries that were then skipped. Search a narrower root.
	Incomplete bool
}

func (f *Found[T]) limit(n int, serverHasMore bool) {
	f.Truncated = len(f.Items) > n
	f.Incomplete = serverHasMore && !f.Truncated
	if f.Truncated {
		f.Items = slices.Clone(f.Items[:n])
	}
}

// GlobQuery looks for paths. A pattern without a slash matches names at any
// depth; any other is relative to Root, and ** in it spans directories.
type GlobQuery struct {
	Root, Pattern string
	IncludeDirs   bool
	MaxResults    int // default 200
}

// GrepQuery looks for lines in a file, or in the files of up to 1 MB under a directory.
type GrepQuery struct {
	Root, Pattern string
	Literal       bool // Pattern is not a regular expression
	CaseSensitive bool
	Glob          string // if set, only files that match, as in GlobQuery
	MaxResults    int    // default 100
}

// Glob returns the absolute paths that match.
func (c *Client) Glob(ctx context.Context, q GlobQuery) (Found[string], error) {
	pattern, err := anchoredGlob(q.Pattern)
	err = cmp.Or(checkPath(q.Root), err)
	if err != nil {
		return Found[string]{}, err
	}
	root := path.Clean(q.Root)
	return search(cmp.Or(q.MaxResults, defaultGlobResults), maxItems, func(n int) (paths []string, more bool, err error) {
		var reply fileList
		err = c.call(ctx, post("/v1/file/glob", protocol.FileGlobRequest{
			Path: root, Pattern: pattern, Exclude: excludes(root), MaxResults: &n,
			IncludeHidden: true, FilesOnly: new(!q.IncludeDirs), IncludeMetadata: new(false),
		}), &reply)
		if err != nil {
			return nil, false, err
		}
		for _, entry := range reply.Files.items {
			rel, err := relativePath(entry.Path, root, reply.Path)
			if err != nil {
				return nil, false, err
			}
			if rel != "" && !inSkippedDir(rel) {
				paths = append(paths, path.Join(root, rel))
			}
		}
		return paths, reply.Truncated || reply.Files.cut, nil
	})
}

// Grep returns the matching lines, each cut to 200 characters.
func (c *Client) Grep(ctx context.Context, q GrepQuery) (Found[aiotypes.GrepMatch], error) {
	filter, err := anchoredGlob(cmp.Or(q.Glob, "*"))
	err = cmp.Or(checkPath(q.Root), q.checkPattern(), err)
	if err != nil {
		return Found[aiotypes.GrepMatch]{}, err
	}
	root := path.Clean(q.Root)
	return search(cmp.Or(q.MaxResults, defaultGrepResults), maxGrepResults, func(n int) (matches []aiotypes.GrepMatch, more bool, err error) {
		var reply struct {
			Path    string `json:"path"`
			Matches boundedList[struct {
				File string `json:"file"`
				Line int    `json:"line_number"`
				Text string `json:"line_content"`
			}] `json:"matches"`
			Truncated bool `json:"truncated"`
		}
		err = c.call(ctx, post("/v1/file/grep", protocol.FileGrepRequest{
			Path: root, Pattern: q.Pattern, FixedStrings: q.Literal, CaseInsensitive: !q.CaseSensitive,
			Include: includes(filter), Exclude: excludes(root), MaxResults: &n, MaxFileSize: "1M",
		}), &reply)
		if err != nil {
			return nil, false, err
		}
		for _, m := range reply.Matches.items {
			rel, err := relativePath(m.File, root, reply.Path)
			if err != nil {
				return nil, false, err
			}
			if !inSkippedDir(rel) && doublestar.MatchUnvalidated(filter, cmp.Or(rel, path.Base(root))) {
				matches = append(matches, aiotypes.GrepMatch{File: path.Join(root, rel), LineNumber: m.Line, LineContent: cutLine(m.Text)})
			}
		}
		return matches, reply.Truncated || reply.Matches.cut, nil
	})
}

func (q GrepQuery) checkPattern() error {
	if q.Pattern == "" || !isText(q.Pattern) {
		return errors.New("the pattern must be UTF-8 without NUL, and not empty")
	}
	if _, err := regexp.Compile(q.Pattern); err != nil && !q.Literal {
		return fmt.Errorf("%w; correct it, or search for it as a literal", printable(err))
	}
	return nil
}

// search asks for one result more than is wanted, since only that proves there
// are more. If skipping leaves too few, it asks for all that the route gives.
func search[T any](want, routeMax int, fetch func(n int) (kept []T, more bool, err error)) (Found[T], error) {
	if want < 1 || want >= routeMax {
		return Found[T]{}, fmt.Errorf("the result limit is %d; it must be from 1 to %d", want, routeMax-1)
	}
	items, more, err := fetch(want + 1)
	if err == nil && more && len(items) <= want {
		items, more, err = fetch(routeMax)
	}
	found := Found[T]{Items: items}
	found.limit(want, more)
	return found, err
}

// anchoredGlob returns pattern as one that matches whole paths from the root.
func anchoredGlob(pattern string) (string, error) {
	if pattern == "" || path.IsAbs(pattern) || !isText(pattern) || !doublestar.ValidatePattern(pattern) ||
		slices.Contains(strings.Split(pattern, "/"), "..") {
		return "", fmt.Errorf(`glob %.200q: write a pattern relative to the root, such as "*.go" or "src/**/*.go"`, pattern)
	}
	if !strings.Contains(pattern, "/") {
		return "**/" + pattern, nil
	}
	return path.Clean(pattern), nil
}

// includes narrows a grep by file name alone, since AIO does not say what a
// pattern with directories is relative to. Grep applies the whole filter itself.
func includes(filter string) []string {
	name := path.Base(filter)
	if strings.Trim(name, "*") == "" || name[0] == '!' || !doublestar.ValidatePattern(name) {
		return nil
	}
	return []string{name}
}

// excludes asks the server to leave out the skipped directories, except for names in root,
// by which it might exclude everything. The client skips all of them again.
func excludes(root string) []string {
	parts := strings.Split(root, "/")
	return slices.DeleteFunc(slices.Clone(agentproto.SkippedDirs), func(name string) bool { return slices.Contains(parts, name) })
}

func inSkippedDir(rel string) bool {
	for part := range strings.SplitSeq(rel, "/") {
		if slices.Contains(agentproto.SkippedDirs, part) {
			return true
		}
	}
	return false
}

func cutLine(line string) string {
	const mark = "..."
	line = strings.TrimRight(line, "\r\n")
	if utf8.RuneCountInString(line) > maxGrepLine {
		return fmt.Sprintf("%.*s", maxGrepLine-len(mark), line) + mark
	}
	return line
}
