package aio

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	protocol "sallyport/internal/aio"

	"sallyport/api/aiotypes"
	"sallyport/internal/agentproto"
)

func matched(truncated bool, line string, files ...string) http.HandlerFunc {
	result := protocol.FileGrepResult{Truncated: truncated}
	for _, file := range files {
		result.Matches = append(result.Matches, aiotypes.GrepMatch{File: file, LineNumber: 7, LineContent: line})
	}
	return succeed(result)
}

func (f *fake) glob(q GlobQuery, replies ...http.HandlerFunc) Found[string] {
	f.t.Helper()
	f.on(routeGlob, replies...)
	found, err := f.Glob(f.t.Context(), q)
	wantIs(f.t, err, nil)
	return found
}

func (f *fake) grep(q GrepQuery, replies ...http.HandlerFunc) Found[aiotypes.GrepMatch] {
	f.t.Helper()
	f.on(routeGrep, replies...)
	found, err := f.Grep(f.t.Context(), q)
	wantIs(f.t, err, nil)
	return found
}

func TestSearchRequests(t *testing.T) {
	f := newFake(t)
	f.glob(GlobQuery{Root: "/w", Pattern: "*.go"})
	f.wantSent(routeGlob, object{"pattern": "**/*.go", "files_only": true, "include_hidden": true, "max_results": 201, "exclude": agentproto.SkippedDirs})
	f.glob(GlobQuery{Root: "/w", Pattern: "./src/*", IncludeDirs: true, MaxResults: 5})
	f.wantSent(routeGlob, object{"pattern": "src/*", "files_only": false, "max_results": 6})
	f.grep(GrepQuery{Root: "/w", Pattern: "a+"})
	f.wantSent(routeGrep, object{"fixed_strings": nil, "case_insensitive": true, "include": nil, "max_results": 101, "max_file_size": "1M", "exclude": agentproto.SkippedDirs})
	f.grep(GrepQuery{Root: "/w", Pattern: "f(", Literal: true, CaseSensitive: true, Glob: "src/*.go"})
	f.wantSent(routeGrep, object{"pattern": "f(", "fixed_strings": true, "case_insensitive": nil, "include": []string{"*.go"}})
}

func TestBadSearchesAreNotSent(t *testing.T) {
	f := newFake(t)
	for want, q := range map[string]GrepQuery{
		"literal":      {Root: "/w", Pattern: "f("},
		"empty":        {Root: "/w"},
		"absolute":     {Root: "w", Pattern: "x"},
		"glob":         {Root: "/w", Pattern: "x", Glob: "[a"},
		"result limit": {Root: "/w", Pattern: "x", MaxResults: 10_000},
	} {
		_, err := f.Grep(t.Context(), q)
		wantMention(t, err, want)
	}
	for _, pattern := range []string{"", "/etc/*", "../*", "[a"} {
		_, err := f.Glob(t.Context(), GlobQuery{Root: "/w", Pattern: pattern})
		wantMention(t, err, "relative to the root")
	}
	wantSame(t, len(f.sent(routeGrep))+len(f.sent(routeGlob)), 0)
}

func TestSearchesSkipOnlyBelowTheRoot(t *testing.T) {
	f := newFake(t)
	const root = "/w/node_modules/p"
	paths := []string{root + "/.git/HEAD", root + "/a/node_modules/x", root + "/.venv/x", root + "/.gitignore"}
	wantSame(t, f.glob(GlobQuery{Root: root, Pattern: "*"}, listed(false, paths...)).Items, paths[3:])
	wantSame(t, f.grep(GrepQuery{Root: root, Pattern: "x"}, matched(false, "x\r\n", paths...)).Items,
		[]aiotypes.GrepMatch{{File: paths[3], LineNumber: 7, LineContent: "x"}})
	if excluded := fmt.Sprint(f.sent(routeGrep)[0]["exclude"]); strings.Contains(excluded, "node_modules") {
		t.Errorf("the root itself is excluded by %s", excluded)
	}
}

func TestGrepFilter(t *testing.T) {
	f := newFake(t)
	for glob, want := range map[string]int{"": 4, "*.go": 3, "src/*.go": 1, "src/**/*.go": 2, "{src/a.go,b.md}": 2} {
		found := f.grep(GrepQuery{Root: "/w", Pattern: "x", Glob: glob}, matched(false, "x", "/w/a.go", "/w/b.md", "/w/src/a.go", "/w/src/x/a.go"))
		wantSame(t, len(found.Items), want)
	}
	f.grep(GrepQuery{Root: "/w", Pattern: "x", Glob: "{b.md,src/a.go}"})
	f.wantSent(routeGrep, object{"include": nil})
	for glob, want := range map[string]int{"": 1, "*.go": 1, "*.md": 0} {
		found := f.grep(GrepQuery{Root: "/w/.git/a.go", Pattern: "x", Glob: glob}, matched(false, "x", "/w/.git/a.go"))
		wantSame(t, len(found.Items), want)
	}
}

func TestGrepCutsLines(t *testing.T) {
	f := newFake(t)
	full := strings.Repeat("é", 200)
	for line, want := range map[string]string{full + "\n": full, full + "é": strings.Repeat("é", 197) + "..."} {
		wantSame(t, f.grep(GrepQuery{Root: "/w", Pattern: "é"}, matched(false, line, "/w/f")).Items[0].LineContent, want)
	}
}

func TestTruncatedMeansThereAreMore(t *testing.T) {
	type page struct {
		more          bool
		kept, skipped int
	}
	for name, c := range map[string]struct {
		pages []page
		want  string // items, truncated, incomplete
	}{
		"exactly the limit":      {[]page{{false, 2, 0}}, "2 false false"},
		"one more":               {[]page{{true, 3, 0}}, "2 true false"},
		"limit ignored":          {[]page{{false, 9, 0}}, "2 true false"},
		"only skipped ones more": {[]page{{true, 2, 1}, {false, 2, 9}}, "2 false false"},
		"more behind skipped":    {[]page{{true, 0, 3}, {false, 3, 9}}, "2 true false"},
		"the server gave up":     {[]page{{true, 0, 3}, {true, 1, 9}}, "1 false true"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			for _, p := range c.pages {
				paths := append(numbered("/w/.git/%d", p.skipped), numbered("/w/%d", p.kept)...)
				f.on(routeGlob, listed(p.more, paths...))
				f.on(routeGrep, matched(p.more, "x", paths...))
			}
			glob := f.glob(GlobQuery{Root: "/w", Pattern: "*", MaxResults: 2})
			grep := f.grep(GrepQuery{Root: "/w", Pattern: "x", MaxResults: 2})
			wantSame(t, fmt.Sprint(len(glob.Items), glob.Truncated, glob.Incomplete), c.want)
			wantSame(t, fmt.Sprint(len(grep.Items), grep.Truncated, grep.Incomplete), c.want)
			wantSame(t, len(f.sent(routeGlob)), len(c.pages))
		})
	}
}

func TestPathsInRepliesStayUnderTheRoot(t *testing.T) {
	f := newFake(t)
	q := GlobQuery{Root: "/w", Pattern: "*"}
	resolved := succeed(protocol.FileGlobResult{Path: "/real", Files: []aiotypes.FileInfo{{Path: "/real/a"}, {Path: "b"}}})
	wantSame(t, f.glob(q, resolved).Items, []string{"/w/a", "/w/b"})
	for _, p := range []string{"/etc/passwd", "/w/../etc", "../etc", "/w2/a", ""} {
		f.on(routeGlob, listed(false, p))
		_, err := f.Glob(t.Context(), q)
		wantMention(t, err, "not a path under")
	}
}
