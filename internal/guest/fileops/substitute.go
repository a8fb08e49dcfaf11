package fileops

import (
	"strings"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

// Substitution is a string to replace, which is not empty, and its replacement.
type Substitution struct{ Old, New string }

// Occurrences is a Substitution adapted to the line endings of one text.
type Occurrences struct {
	Substitution
	Count int
	text  string
}

// In looks for s.Old in text. The text's line endings are kept: a caller who writes
// LF finds CRLF too, and the replacement takes the endings of what it replaces.
func (s Substitution) In(text string) Occurrences {
	asLF := strings.NewReplacer("\r\n", "\n").Replace
	asCRLF := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace
	crlf := strings.Count(text, "\r\n")
	lf := strings.Count(text, "\n") - crlf
	if strings.Contains(s.Old, "\r\n") && strings.Contains(text, s.Old) {
		return Occurrences{s, strings.Count(text, s.Old), text} // the caller has written the endings exactly
	}
	variants := []Substitution{{asLF(s.Old), asLF(s.New)}, {asCRLF(s.Old), asCRLF(s.New)}}
	if crlf > lf {
		variants[0], variants[1] = variants[1], variants[0]
	}
	for _, variant := range append(variants, s) {
		if n := strings.Count(text, variant.Old); n > 0 {
			return Occurrences{variant, n, text}
		}
	}
	return Occurrences{s, 0, text}
}

// All returns the text with every match replaced, if that has at most limit bytes.
func (f Occurrences) All(limit int) (string, error) {
	if len(f.text)+f.Count*(len(f.New)-len(f.Old)) > limit {
		return "", fileerr.Errorf(files.TooLarge, "", "the result would have over %d MiB", limit>>20)
	}
	return strings.ReplaceAll(f.text, f.Old, f.New), nil
}

// First returns the text with the first match replaced.
func (f Occurrences) First() string { return strings.Replace(f.text, f.Old, f.New, 1) }

// Last returns the text with the last match replaced. There must be one.
func (f Occurrences) Last() string {
	at := strings.LastIndex(f.text, f.Old)
	return f.text[:at] + f.New + f.text[at+len(f.Old):]
}

// Line returns the line, from 1, of the match that index finds. There must be one.
func (f Occurrences) Line(index func(text, old string) int) int {
	return strings.Count(f.text[:index(f.text, f.Old)], "\n") + 1
}
