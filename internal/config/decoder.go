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

	maxMistakes = 1000
)

// decoder walks one file's YAML nodes and gathers its mistakes.
type decoder struct {
	file  string // as the user named it
	paths paths
	view  view
	stack *stack       // may be nil if no layer follows
	layer *LayerOrigin // nil for the user's own file
	// template names the one to read over the sandbox block, until that is done.
	template string

	inEntry       bool // within an entry of a list of blocks
	mistakes      int
	notes         []string
	ignored       []string // keys that are accepted and have no effect
	ignoredLine   int      // of the first
	ignoredAdvice string   // ends the note about them
	lastSecret    field
	mountLines    map[string]int // by container path
}

// field is a value with the place where it stands.
type field struct {
	parent string // dotted path of the enclosing block
	key    string
	line   int
	node   *yaml.Node // never an alias
	policy bool       // it is, or lies in, a key with that trait
}

// path returns the field's dotted name, such as sandbox.network.mode.
func (f field) path() string { return join(f.parent, printableKey(f.key)) }

func (d *decoder) errorf(line int, format string, args ...any) error {
	d.mistakes++
	if d.file == "" { // see Sandbox.Set
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %w", d.file, line, fmt.Errorf(format, args...))
}

// fail reports a mistake in f's value.
func (d *decoder) fail(f field, err error) error {
	if f.path() == "" {
		return d.errorf(f.line, "%w", err)
	}
	return d.errorf(f.line, "%s: %w", f.path(), err)
}

// each reads all the fields, and returns their mistakes, one a line.
func (d *decoder) each(fields []field, read func(field) error) error {
	var errs []error
	for _, f := range fields {
		if err := read(f); err != nil {
			if errs = append(errs, err); d.mistakes >= maxMistakes {
				break
			}
		}
	}
	return errors.Join(errs...)
}

// note adds a warning, unless text is empty.
func (d *decoder) note(line int, text string) {
	if text != "" {
		d.notes = append(d.notes, fmt.Sprintf("%s:%d: %s", d.file, line, text))
	}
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

// readBlock reads a mapping that holds only the known keys.
func (d *decoder) readBlock(f field, known []key) error {
	return d.readKeys(f, known, func(child field) error { return d.unknownKey(child, known) })
}

// readKeys reads the known keys of a mapping, and hands the rest to other.
func (d *decoder) readKeys(f field, known []key, other func(field) error) error {
	fields, err := d.mapping(f)
	if err != nil {
		return err
	}
	return d.each(fields, func(child field) error {
		k, ok := find(known, child.key)
		if !ok {
			return other(child)
		}
		child.policy = child.policy || k.is(policy)
		return d.readKey(k, child)
	})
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
		child := field{f.path(), key.Value, f.node.Content[i].Line, resolve(f.node.Content[i+1]), f.policy}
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
		for _, source := range entries(field{f.parent, f.key, child.line, child.node, f.policy}) {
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
		items[i] = field{f.parent, f.key, n.Line, resolve(n), f.policy}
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
	if !d.takesVariables(f) {
		return "", "", d.fail(f, hint("in a project's file a $NAME may stand only under environment and as a secret's value; write the value out"))
	}
	variable = m[1] + m[2]
	text, ok := d.paths.lookup(variable)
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
// It passes nil through.
func (d *decoder) badValue(f field, variable string, err error) error {
	if err == nil {
		return nil
	}
	if variable == "" {
		return d.fail(f, err)
	}
	if h, ok := errors.AsType[hint](err); ok {
		return d.fail(f, hintf("in $%s: %s", variable, h))
	}
	return d.fail(f, hintf("the value of $%s is not valid here; write it in the file to see why", variable))
}

// wants reports whether the caller asked for the value of f.
func (d *decoder) wants(f field) bool { return f.policy || !d.view.partial() }

// skips reports whether f may be left unread. A block where a value belongs never
// is: it may be the network, indented too far.
func (d *decoder) skips(f field) bool { return f.node.Kind == yaml.ScalarNode && !d.wants(f) }
