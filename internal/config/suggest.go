package config

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// unknownKey returns the error for a key that its block does not have, with the likely fix.
func (d *decoder) unknownKey(f field, known []key) error {
	name := printableKey(f.key)
	if strings.Contains(f.key, ":") {
		return d.errorf(f.line, "unknown key %q under %s; put a space after the colon", name, f.parent)
	}
	if home := blockOf(f.key); home != "" {
		return d.errorf(f.line, "unknown key %q under %s; it belongs under %s", name, f.parent, home)
	}
	return d.errorf(f.line, "unknown key %q under %s; the nearest known key is %q", name, f.parent, nearest(name, known))
}

// blockOf returns the block where a key of this name belongs, or "" if it is not one of ours.
func blockOf(name string) string {
	for _, k := range walk("", fileKeys(new(Config)), commonWords) {
		if k.name == name && !k.is(isIgnored) {
			return cmp.Or(k.parent, "no other key, at the start of its line")
		}
	}
	return ""
}

// checkForeign judges a top-level key that is not ours. Such keys are skipped so
// that a whole DeerFlow file loads, but one that was meant for us must not be.
func (d *decoder) checkForeign(f field) error {
	name := printableKey(f.key)
	// The first word, so that sandbox.network is caught too.
	word, _, _ := strings.Cut(strings.ToLower(name), ".")
	home := blockOf(word)
	switch {
	case distance(word, "launcher") <= 2:
		return d.errorf(f.line, `unknown key %q; the nearest known key is "launcher"`, name)
	case d.view == launcherOnly && home != "launcher":
		return nil
	case strings.IndexFunc(f.key, unicode.IsSpace) == 0 || strings.IndexFunc(f.key, isInvisible) == 0:
		return d.errorf(f.line, "this line starts with the character %U, which YAML does not count as indentation; use spaces", []rune(f.key)[0])
	case distance(word, "sandbox") <= 2:
		return d.errorf(f.line, `unknown key %q; the nearest known key is "sandbox"`, name)
	case word == "memory" && f.node.Kind != yaml.ScalarNode: // DeerFlow's own block of that name
		return nil
	case word == "kubernetes": // other programs have such a block
		d.note(f.line, `"kubernetes" has no effect at the top level; ours belongs under sandbox or launcher`)
		return nil
	case word == "docker", word == "isolation" && !strings.EqualFold(f.node.Value, IsolationGVisor): // other programs' words too
		return nil
	case home != "":
		return d.errorf(f.line, "%q is at the top level, but belongs under %s; indent it there", name, home)
	}
	for _, k := range walk("", fileKeys(new(Config)), isList) {
		if k.is(vital) && distance(word, k.name) <= 2 {
			return d.errorf(f.line, "unknown key %q; the nearest known key is %q, under %s", name, k.name, k.parent)
		}
	}
	return nil
}

func isInvisible(c rune) bool { return unicode.Is(unicode.Cf, c) }

// printableKey cuts a key where a value may have run into it, as in
// {TOKEN=secret} or {upstream_proxy:http://user:password@host}.
func printableKey(key string) string {
	const limit = 64
	end := min(len(key), limit)
	if i := strings.IndexAny(key[:end], ":=@ \n"); i >= 0 {
		end = i
	}
	if end < len(key) {
		return key[:end] + "..."
	}
	return key
}

// nearest returns the name that word is closest to. A name that word abbreviates
// or extends counts as one edit away.
func nearest(word string, keys []key) string {
	word = strings.ToLower(word)
	cost := func(name string) int {
		edits := distance(word, name)
		if len(word) > 2 && (strings.HasPrefix(name, word) || strings.HasPrefix(word, name)) {
			return min(edits, 1)
		}
		return edits
	}
	return slices.MinFunc(keys, func(a, b key) int { return cmp.Or(cost(a.name)-cost(b.name), cmp.Compare(a.name, b.name)) }).name
}

// distance is the Levenshtein distance in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
