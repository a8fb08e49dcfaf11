package fileops

import (
	"bytes"
	"context"
	"iter"
	"regexp"
	"slices"
	"strings"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

const (
	maxPattern = 16 << 10
	// maxSpans bounds the matches in one file of a pattern that spans lines.
	maxSpans = 100_000
)

// GrepQuery says what to look for in a text.
type GrepQuery struct {
	Pattern    string // RE2 syntax
	Literal    bool
	IgnoreCase bool
	Multiline  bool // a match may span lines, and "." matches a line break
}

// LineMatcher is a compiled GrepQuery.
type LineMatcher struct {
	*regexp.Regexp
	multiline bool
}

// Compile checks q.
func (q GrepQuery) Compile() (*LineMatcher, error) {
	if len(q.Pattern) > maxPattern {
		return nil, fileerr.Errorf(files.InvalidRequest, "", "a pattern has at most %d bytes", maxPattern)
	}
	pattern := q.Pattern
	if q.Literal {
		pattern = regexp.QuoteMeta(pattern)
	}
	if q.IgnoreCase {
		pattern = "(?i)" + pattern
	}
	if q.Multiline {
		pattern = "(?ms)" + pattern
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fileerr.Errorf(files.InvalidRequest, "", "%.300v; the syntax is RE2, without look-around or back-references", err)
	}
	return &LineMatcher{re, q.Multiline}, nil
}

// Match is one or more whole lines of a text.
type Match struct {
	Line       int // of the first, from 1
	data       []byte
	start, end int // end is past the line ending
}

// Matches yields each line of data that matches, until ctx ends. Data with a NUL is
// binary, and has none. Text in another encoding than UTF-8 is searched.
func (g *LineMatcher) Matches(ctx context.Context, data []byte) iter.Seq[Match] {
	return func(yield func(Match) bool) {
		if bytes.IndexByte(data, 0) >= 0 {
			return
		}
		if g.multiline {
			g.spans(data, yield)
			return
		}
		m := Match{data: data}
		for line := range bytes.Lines(data) {
			m.Line, m.start, m.end = m.Line+1, m.end, m.end+len(line)
			if ctx.Err() != nil || g.Match(chomp(line)) && !yield(m) {
				return
			}
		}
	}
}

func (g *LineMatcher) spans(data []byte, yield func(Match) bool) {
	m := Match{Line: 1, data: data}
	for _, span := range g.FindAllIndex(data, maxSpans) {
		if span[0] == len(data) || max(span[1], span[0]+1) <= m.end {
			continue
		}
		start := lineStart(data, span[0])
		m.Line += bytes.Count(data[m.start:start], []byte("\n"))
		m.start, m.end = start, lineEnd(data, max(span[1]-1, span[0]))
		if !yield(m) {
			return
		}
	}
}

// Text returns the lines without their last ending, cut at limit characters.
func (m Match) Text(limit int) string { return cut(m.data[m.start:m.end], limit) }

// Before returns up to n earlier lines, as Text does.
func (m Match) Before(n, limit int) (lines []string) {
	for end := m.start; end > 0 && len(lines) < n; {
		start := lineStart(m.data, end-1)
		lines, end = append(lines, cut(m.data[start:end], limit)), start
	}
	slices.Reverse(lines)
	return lines
}

// After returns up to n later lines, as Text does.
func (m Match) After(n, limit int) (lines []string) {
	for start := m.end; start < len(m.data) && len(lines) < n; {
		end := lineEnd(m.data, start)
		lines, start = append(lines, cut(m.data[start:end], limit)), end
	}
	return lines
}

func lineStart(data []byte, at int) int { return bytes.LastIndexByte(data[:at], '\n') + 1 }

func lineEnd(data []byte, at int) int {
	if i := bytes.IndexByte(data[at:], '\n'); i >= 0 {
		return at + i + 1
	}
	return len(data)
}

func chomp(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}

// cut returns at most limit characters, of which the last three mark a cut.
func cut(line []byte, limit int) string {
	line = chomp(line)
	s := string(line[:min(len(line), 4*limit+1)])
	if chars := []rune(s); len(chars) > limit {
		return string(chars[:limit-3]) + "..."
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}
