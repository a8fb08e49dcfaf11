package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// decoder walks one file's YAML nodes and stops at the first mistake.
type decoder struct {
	file      string // as the user named it
	paths     paths
	lookup    func(string) (string, bool)
	view      view
	notes     []string
	ignored   []field // keys that are accepted and have no effect
	secretsAt field   // the last secret
}

// field is a value with the place where it stands.
type field struct {
	parent string // dotted path of the enclosing block
	key    string
	line   int
	node   *yaml.Node // never an alias
}

// path returns the field's dotted name, such as sandbox.network.mode.
func (f field) path() string {
	return strings.TrimPrefix(f.parent+"."+printableKey(f.key), ".")
}

// A reader stores the value of one key.
type reader func(field) error

// keys lists all that a block may hold.
type keys map[string]reader

func (d *decoder) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", d.file, line, fmt.Errorf(format, args...))
}

// fail reports a mistake in f's value.
func (d *decoder) fail(f field, err error) error {
	if f.path() == "" {
		return d.errorf(f.line, "%w", err)
	}
	return d.errorf(f.line, "%s: %w", f.path(), err)
}

func (d *decoder) note(line int, text string) {
	d.notes = append(d.notes, fmt.Sprintf("%s:%d: %s", d.file, line, text))
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.ShortTag() == nullTag && !isTagged(n)
}

func isTagged(n *yaml.Node) bool { return n.Style&yaml.TaggedStyle != 0 }

// block returns a reader for a mapping that holds only the given keys.
func (d *decoder) block(known keys) reader {
	return func(f field) error {
		fields, err := d.mapping(f)
		if err != nil {
			return err
		}
		for _, child := range fields {
			read, ok := known[child.key]
			if !ok {
				return d.unknownKey(child, known)
			}
			if err := read(child); err != nil {
				return err
			}
		}
		return nil
	}
}

// pick reads the wanted keys of a mapping, and passes over the others.
func (d *decoder) pick(wanted keys, f field) error {
	fields, err := d.mapping(f)
	for _, child := range fields {
		if read, ok := wanted[child.key]; ok && err == nil {
			err = read(child)
		}
	}
	return err
}

// mapping returns f's entries in order, then those that a << key merges in.
func (d *decoder) mapping(f field) ([]field, error) {
	if isNull(f.node) {
		return nil, nil
	}
	if f.node.Kind != yaml.MappingNode {
		return nil, d.fail(f, hint(`expected "key: value" lines, with a space after each colon and no leading dash`))
	}
	var fields, merged []field
	seen := map[string]int{}
	for i := 0; i+1 < len(f.node.Content); i += 2 {
		key := resolve(f.node.Content[i])
		child := field{f.path(), key.Value, f.node.Content[i].Line, resolve(f.node.Content[i+1])}
		if key.Kind != yaml.ScalarNode {
			return nil, d.errorf(child.line, "a key must be a plain word")
		}
		if first, ok := seen[child.key]; ok {
			return nil, d.errorf(child.line, "duplicate key %q, first on line %d; join the two", printableKey(child.key), first)
		}
		seen[child.key] = child.line
		if key.ShortTag() != mergeTag {
			fields = append(fields, child)
			continue
		}
		for _, source := range entries(field{f.parent, f.key, child.line, child.node}) {
			more, err := d.mapping(source)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		}
	}
	for _, child := range merged {
		if _, overridden := seen[child.key]; !overridden {
			seen[child.key] = child.line
			fields = append(fields, child)
		}
	}
	return fields, nil
}

// entries returns the items of a list. Any other value is a list of one.
func entries(f field) []field {
	if f.node.Kind != yaml.SequenceNode {
		return []field{f}
	}
	items := make([]field, len(f.node.Content))
	for i, n := range f.node.Content {
		items[i] = field{f.parent, f.key, n.Line, resolve(n)}
	}
	return items
}

var reference = regexp.MustCompile(`^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})$`)

// value returns the text of a scalar, and the variable that it came from, if any.
func (d *decoder) value(f field) (text, variable string, err error) {
	text = f.node.Value
	switch {
	case f.node.Kind == yaml.SequenceNode:
		return "", "", d.fail(f, hint("expected one value, not a list; quote a value that starts with ["))
	case f.node.Kind == yaml.MappingNode:
		return "", "", d.fail(f, hint(`expected one value, not "key: value"; check the indentation, and put no space after a colon inside a value`))
	case isTagged(f.node) && f.node.Tag != "!!str":
		return "", "", d.fail(f, hint("YAML reads a value that starts with ! as a tag; remove the ! or quote the value"))
	case isNull(f.node):
		return "", "", nil
	case !strings.HasPrefix(text, "$"):
		return text, "", nil
	case strings.HasPrefix(text, "$$"):
		return text[1:], "", nil
	}
	m := reference.FindStringSubmatch(text)
	if m == nil {
		return "", "", d.fail(f, hint("$NAME must be the whole value; write $$ for a leading dollar sign, or ~ for your home directory"))
	}
	variable = m[1] + m[2]
	text, ok := d.lookup(variable)
	if !ok {
		return "", "", d.fail(f, unsetError(variable))
	}
	return text, variable, nil
}

// unsetError is the name of a variable that has no value.
type unsetError string

func (e unsetError) Error() string {
	return "$" + string(e) + " is not set; export it, or write $$ for a leading dollar sign"
}

// badValue reports a parser's error, unless that could repeat a variable's value.
func (d *decoder) badValue(f field, variable string, err error) error {
	if variable == "" {
		return d.fail(f, err)
	}
	if h, ok := errors.AsType[hint](err); ok {
		return d.fail(f, hintf("in $%s: %s", variable, h))
	}
	return d.fail(f, hintf("the value of $%s is not valid here; write it in the file to see why", variable))
}

// wants reports whether the caller asked for the value of f.
func (d *decoder) wants(f field) bool {
	return !d.view.partial() || strings.HasPrefix(f.parent, "sandbox.network") || f.parent == "sandbox.secrets"
}

// skips reports whether f may be left unread. A block where a value belongs never
// is: it may be the network, indented too far.
func (d *decoder) skips(f field) bool { return f.node.Kind == yaml.ScalarNode && !d.wants(f) }

// scalar returns a reader that parses one value into dst. A key with no value
// keeps its default.
func scalar[T any](d *decoder, dst *T, parse func(string) (T, error)) reader {
	return func(f field) error {
		if isNull(f.node) || d.skips(f) {
			return nil
		}
		text, variable, err := d.value(f)
		if err != nil {
			return err
		}
		if *dst, err = parse(strings.TrimSpace(text)); err != nil {
			return d.badValue(f, variable, err)
		}
		return nil
	}
}

// list returns a reader that parses entries into dst, leaving out empty and
// repeated ones. Each of warn returns a note about an entry, or "".
func list[T comparable](d *decoder, dst *[]T, parse func(string) (T, error), warn ...func(T) string) reader {
	return func(f field) error {
		items := entries(f)
		seen := make(map[T]bool, len(items))
		for _, item := range items {
			text, variable, err := d.value(item)
			if err != nil {
				return err
			}
			if text = strings.TrimSpace(text); text == "" {
				continue
			}
			v, err := parse(text)
			if err != nil {
				return d.badValue(item, variable, err)
			}
			if seen[v] {
				continue
			}
			seen[v] = true
			*dst = append(*dst, v)
			for _, check := range warn {
				if note := check(v); note != "" {
					d.note(item.line, note)
				}
			}
		}
		return nil
	}
}
