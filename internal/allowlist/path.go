package allowlist

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// MaxPath bounds a path that is matched against patterns, and so the work of matching.
const MaxPath = 8 << 10

// NormalPath decodes a path as it stands in a request line, without its query.
// It refuses one that servers are known to read in more than one way: the request
// is forwarded as it was spelled, so the rule and the server must agree on it.
func NormalPath(raw string) (string, error) {
	switch {
	case !strings.HasPrefix(raw, "/"):
		return "", errors.New("it does not start with a slash")
	case len(raw) > MaxPath:
		return "", fmt.Errorf("it is longer than %d KiB", MaxPath>>10)
	}
	path, err := url.PathUnescape(raw)
	if err != nil || !utf8.ValidString(path) {
		return "", errors.New("it has a broken escape, or is not UTF-8")
	}
	// Some servers fold compatibility forms, such as a full-width slash, before they route.
	folded := norm.NFKC.String(path)
	if strings.Count(folded, "/") != strings.Count(raw, "/") || strings.Count(folded, ".") != strings.Count(raw, ".") {
		return "", errors.New("it has a slash or a dot in disguise")
	}
	for _, c := range folded {
		if unicode.IsControl(c) || strings.ContainsRune(`\;%?#`, c) {
			return "", fmt.Errorf("it contains %q", c)
		}
	}
	if strings.Contains(folded, "//") {
		return "", errors.New("it has an empty segment")
	}
	for segment := range strings.SplitSeq(folded, "/") {
		if segment != "" && strings.Trim(segment, ". ") == "" {
			return "", errors.New("it has a segment of only dots or spaces")
		}
	}
	return path, nil
}

// Glob is a pattern for a normal path: * stays within a segment, ** spans any
// number of them, and {a,b} is a choice.
type Glob string

const maxGlob = 1024

// ParseGlob checks a pattern. Its errors end with a hint.
func ParseGlob(s string) (Glob, error) {
	switch {
	case !strings.HasPrefix(s, "/"):
		return "", errors.New(`a path must start with a slash; write it like "/v1/repos/acme/**"`)
	case strings.Contains(s, "?"):
		return "", errors.New("rules do not look at the query; leave out the ? and what follows")
	case len(s) > maxGlob || !doublestar.ValidatePattern(s):
		return "", fmt.Errorf("%s is not a valid pattern; close its brackets, and keep it under %d characters", quote(s), maxGlob)
	}
	if path, err := NormalPath(s); err != nil || path != s {
		return "", fmt.Errorf("%s would match no request; write it without escapes, semicolons, backslashes, or empty or dot segments", quote(s))
	}
	for segment := range strings.SplitSeq(s, "/") {
		if segment != "**" && strings.Contains(segment, "**") {
			return "", fmt.Errorf(`%s has a ** that is not a whole segment; write it like "/acme/**"`, quote(s))
		}
	}
	return Glob(s), nil
}

func (g Glob) String() string { return string(g) }

// Match reports whether g matches a path that NormalPath returned.
func (g Glob) Match(path string) bool {
	ok, err := doublestar.Match(string(g), path)
	return ok && err == nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *Glob) UnmarshalText(text []byte) (err error) {
	*g, err = ParseGlob(string(text))
	return err
}
