package fileops

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

// newContent returns the content of a new file. Every line of it has an ending.
func newContent(diff string) (string, error) {
	lines, err := diffLines(diff)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for i, line := range lines {
		added, ok := strings.CutPrefix(line, "+")
		if !ok {
			return "", malformed(`line %d of a new file must begin with "+": %.80q`, i+1, line)
		}
		out.WriteString(added + "\n")
	}
	return out.String(), nil
}

// applyDiff applies a diff to content. The lines that it keeps stay as they are, new ones
// get the file's usual ending, and a file without a last ending stays so.
func applyDiff(ctx context.Context, content, diff string) (string, error) {
	hunks, err := parseHunks(diff)
	if err != nil {
		return "", err
	}
	ending := "\n"
	if 2*strings.Count(content, "\r\n") > strings.Count(content, "\n") {
		ending = "\r\n"
	}
	lines, err := splitLines(content)
	if err != nil {
		return "", err
	}
	unfinished := content != "" && !strings.HasSuffix(content, "\n")
	if unfinished {
		lines[len(lines)-1] += ending
	}
	var out []string
	for i, h := range hunks {
		at := h.locate(ctx, lines)
		if ctx.Err() != nil {
			return "", ctx.Err()
		} else if at < 0 {
			return "", fileerr.Errorf(files.NoMatch, "", "hunk %d does not fit; read the file again. It looks for %.300q",
				i+1, strings.Join(append(h.anchors, h.old()...), "\n"))
		}
		out, lines = append(out, lines[:at]...), lines[at:]
		for _, line := range h.lines {
			switch line[0] {
			case '+':
				out = append(out, line[1:]+ending)
			case ' ':
				out, lines = append(out, lines[0]), lines[1:]
			default:
				lines = lines[1:]
			}
		}
	}
	updated := strings.Join(append(out, lines...), "")
	if unfinished && strings.HasSuffix(updated, ending) {
		return strings.TrimSuffix(updated, ending), nil
	} else if unfinished {
		return strings.TrimSuffix(updated, "\n"), nil
	}
	return updated, nil
}

// old returns the lines that h expects in the file.
func (h hunk) old() (old []string) {
	for _, line := range h.lines {
		if line[0] != '+' {
			old = append(old, line[1:])
		}
	}
	return old
}

// locate returns where in lines h applies, or -1.
func (h hunk) locate(ctx context.Context, lines []string) int {
	old, from, anchored := h.old(), 0, true
	for _, anchor := range h.anchors {
		if at := findLines(ctx, lines, []string{anchor}, from); at >= 0 {
			from = at + 1
		} else {
			anchored = false
		}
	}
	switch {
	case len(old) == 0 && !anchored:
		return -1
	case len(old) == 0 && (h.atEnd || len(h.anchors) == 0):
		return len(lines)
	case len(old) == 0:
		return from
	case h.atEnd:
		if at := findLines(ctx, lines, old, max(len(lines)-len(old), from)); at >= 0 {
			return at
		}
	}
	// A hunk may repeat its anchor as its first line.
	if from > 0 && strings.TrimSpace(old[0]) == strings.TrimSpace(lines[from-1]) {
		from--
	}
	at := findLines(ctx, lines, old, from)
	// An anchor may be missing, or lie in an earlier hunk. That is harmless if only one place fits.
	if at >= 0 && !anchored && findLines(ctx, lines, old, at+1) >= 0 {
		return -1
	}
	return at
}

// leniency lists the ways to compare lines, strictest first.
var leniency = []func(string) string{
	trimEnding,
	func(line string) string { return strings.TrimRightFunc(line, unicode.IsSpace) },
	strings.TrimSpace,
}

// findLines returns the first place of want in lines, at from or later, or -1.
func findLines(ctx context.Context, lines, want []string, from int) int {
	for _, form := range leniency {
		same := func(a, b string) bool { return form(a) == form(b) }
		for at := from; at+len(want) <= len(lines) && ctx.Err() == nil; at++ {
			if slices.EqualFunc(lines[at:at+len(want)], want, same) {
				return at
			}
		}
	}
	return -1
}
