package fileops

import (
	"cmp"
	"slices"
	"strings"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

// This file and patch_apply.go read and apply OpenAI's apply_patch format. They do no I/O.
//
//	*** Begin Patch
//	*** Add File: new.txt
//	+a line
//	*** Update File: old.py
//	*** Move to: renamed.py
//	@@ def a_line_before_the_change():
//	 kept
//	-removed
//	+added
//	*** End of File
//	*** Delete File: gone.txt
//	*** End Patch

const maxLines = 1 << 20 // of a patch, and of a file that it updates

var headings = map[string]string{"*** Add File": files.CreateFile, "*** Update File": files.UpdateFile, "*** Delete File": files.DeleteFile}

func malformed(format string, args ...any) error {
	return fileerr.Errorf(files.InvalidPatch, "", format, args...)
}

// splitLines returns the lines of text with their endings.
func splitLines(text string) ([]string, error) {
	if len(text) > files.MaxText || strings.Count(text, "\n") > maxLines {
		return nil, fileerr.Errorf(files.TooLarge, "", "a patch, and a file that it updates, has at most %d MiB and %d lines", files.MaxText>>20, maxLines)
	}
	return slices.Collect(strings.Lines(text)), nil
}

// parsePatch splits a patch into one operation for each file. newContent and applyDiff check their diffs.
func parsePatch(patch string) ([]files.PatchOperation, error) {
	lines, err := splitLines(strings.TrimSpace(patch))
	if err != nil {
		return nil, err
	}
	if len(lines) < 2 || strings.TrimSpace(lines[0]) != "*** Begin Patch" || strings.TrimSpace(lines[len(lines)-1]) != "*** End Patch" {
		return nil, malformed(`a patch begins with the line "*** Begin Patch" and ends with "*** End Patch"`)
	}
	var ops []files.PatchOperation
	for rest := lines[1 : len(lines)-1]; len(rest) > 0; {
		var op files.PatchOperation
		if op.Type, op.Path = heading(rest[0]); op.Type == "" || op.Path == "" {
			return nil, malformed(`line %d: expected "*** Add File: PATH", "*** Update File: PATH" or "*** Delete File: PATH", not %.80q`,
				len(lines)-len(rest), trimEnding(rest[0]))
		}
		if rest = rest[1:]; len(rest) > 0 && op.Type == files.UpdateFile {
			if to, ok := strings.CutPrefix(rest[0], "*** Move to:"); ok && strings.TrimSpace(to) != "" {
				op.MoveTo, rest = files.Path(strings.TrimSpace(to)), rest[1:]
			}
		}
		n := 0
		for ; n < len(rest); n++ {
			if next, _ := heading(rest[n]); next != "" {
				break
			}
		}
		op.Diff, rest = strings.Join(rest[:n], ""), rest[n:]
		ops = append(ops, op)
	}
	return ops, nil
}

func heading(line string) (kind string, path files.Path) {
	verb, name, _ := strings.Cut(line, ":")
	return headings[verb], files.Path(strings.TrimSpace(name))
}

// diffLines returns a diff's lines without their endings, and without the empty lines
// that set it off from what follows.
func diffLines(diff string) ([]string, error) {
	lines, err := splitLines(strings.TrimRight(diff, "\r\n"))
	for i := range lines {
		lines[i] = trimEnding(lines[i])
	}
	return lines, err
}

// hunk is one change, and what tells where it goes.
type hunk struct {
	anchors []string // lines that come before it, in order
	lines   []string // each begins with ' ', '-' or '+'
	atEnd   bool
}

func parseHunks(diff string) ([]hunk, error) {
	lines, err := diffLines(diff)
	if err != nil {
		return nil, err
	}
	var hunks []hunk
	var h hunk
	for i, line := range lines {
		switch {
		case strings.HasPrefix(line, "@@"):
			if len(h.lines) > 0 {
				hunks, h = append(hunks, h), hunk{}
			}
			if anchor := strings.TrimPrefix(line[2:], " "); strings.TrimSpace(anchor) != "" {
				h.anchors = append(h.anchors, anchor)
			}
		case line == "*** End of File" && len(h.lines) > 0:
			h.atEnd = true
			hunks, h = append(hunks, h), hunk{}
		case line == "" || strings.Contains(" -+", line[:1]):
			h.lines = append(h.lines, cmp.Or(line, " "))
		default:
			return nil, malformed(`line %d of its diff must begin with " ", "-", "+" or "@@": %.80q`, i+1, line)
		}
	}
	if len(h.lines) > 0 {
		return append(hunks, h), nil
	} else if len(lines) > 0 && strings.HasPrefix(lines[len(lines)-1], "@@") {
		return nil, malformed("its diff ends with an empty hunk")
	}
	return hunks, nil
}

func trimEnding(line string) string { return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r") }
