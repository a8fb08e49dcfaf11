package fileops

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

const (
	maxGlob = 1024
	// maxChoices bounds what a glob's braces expand to, since each is tried in turn.
	maxChoices = 4096
)

// Glob is a valid pattern of *, **, ?, [...] and {a,b}, for relative paths.
type Glob string

// AnchoredGlob returns a Glob that must match a whole path.
func AnchoredGlob(pattern string) (Glob, error) {
	choices := 1
	for _, group := range strings.Split(pattern, "{")[1:] {
		choices = min(choices*(strings.Count(group, ",")+1), maxChoices+1)
	}
	if pattern == "" || len(pattern) > maxGlob || choices > maxChoices || !doublestar.ValidatePattern(pattern) {
		return "", fileerr.Errorf(files.InvalidRequest, "", "%.100q is not a valid glob of at most %d bytes and %d alternatives", pattern, maxGlob, maxChoices)
	}
	return Glob(strings.TrimPrefix(pattern, "./")), nil
}

// FloatingGlob is AnchoredGlob, except that a pattern without a slash matches a name at any depth.
func FloatingGlob(pattern string) (Glob, error) {
	g, err := AnchoredGlob(strings.TrimPrefix(pattern, "/"))
	if err != nil || strings.Contains(pattern, "/") {
		return g, err
	}
	return "**/" + g, nil
}

// Match reports whether rel matches.
func (g Glob) Match(rel string) bool { return doublestar.MatchUnvalidated(string(g), rel) }

// Reaches reports whether a path with depth names could match.
func (g Glob) Reaches(depth int) bool {
	return strings.Contains(string(g), "**") || depth <= strings.Count(string(g), "/")+1
}

// Globs is a list of floating globs.
type Globs []Glob

// FloatingGlobs parses patterns with FloatingGlob.
func FloatingGlobs(patterns []string) (Globs, error) {
	var globs Globs
	for _, pattern := range patterns {
		g, err := FloatingGlob(strings.TrimSuffix(pattern, "/"))
		if err != nil {
			return nil, err
		}
		globs = append(globs, g)
	}
	return globs, nil
}

// Match reports whether rel matches any of the globs.
func (gs Globs) Match(rel string) bool {
	return slices.ContainsFunc(gs, func(g Glob) bool { return g.Match(rel) })
}

// types holds the common ones of ripgrep's file types.
var types = map[string]string{
	"c": "*.{c,h}", "cpp": "*.{cc,cpp,cxx,h,hh,hpp,hxx}", "cs": "*.cs", "csharp": "*.cs", "css": "*.{css,scss}", "csv": "*.csv",
	"docker": "*Dockerfile*", "go": "*.go", "html": "*.{htm,html}", "java": "*.{java,jsp}", "js": "*.{js,jsx,cjs,mjs,vue}",
	"json": "*.json", "kotlin": "*.{kt,kts}", "lua": "*.lua", "make": "{Makefile,makefile,GNUmakefile,*.mk}",
	"markdown": "*.{md,mdx,markdown}", "md": "*.{md,mdx,markdown}", "php": "*.php", "py": "*.{py,pyi}", "python": "*.{py,pyi}",
	"ruby": "{*.rb,Gemfile,Rakefile}", "rust": "*.rs", "scala": "*.{scala,sbt}", "sh": "*.{sh,bash,zsh}", "sql": "*.sql",
	"swift": "*.swift", "toml": "*.toml", "ts": "*.{ts,tsx,cts,mts}", "typescript": "*.{ts,tsx,cts,mts}", "txt": "*.txt",
	"xml": "*.xml", "yaml": "*.{yaml,yml}",
}

// GlobOfType returns the glob for a file type such as "py". The empty type matches every file.
func GlobOfType(name string) (Glob, error) {
	if name == "" {
		return "**", nil
	}
	if pattern, ok := types[name]; ok {
		return FloatingGlob(pattern)
	}
	return "", fileerr.Errorf(files.InvalidRequest, "", "unknown file type %.40q; give a glob instead", name)
}
