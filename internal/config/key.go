package config

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"

	"sallyport/internal/runtime"
)

// key is one row of the table in keys.go. Its functions are bound to the field that
// holds its value. All but read may be nil.
type key struct {
	name   string
	parent string // the dotted path of its block; only walk sets it

	read  reader
	reset func()       // sets the default
	check func() error // judges a value that arrived as JSON
	show  func() any   // returns the value as a file would have it, masked; nil leaves the key out
	inUse func() bool  // reports whether the value is not the default
	wants []want
	// save returns a function that puts a scalar's present value back, and reports whether it had changed.
	save func() (restore func() bool)

	children []key    // of a block, or of each entry in a list of blocks
	words    []string // the values that are keywords
	traits   trait
}

// want is a feature of the runtime that some values of a key ask for.
type want struct {
	feature runtime.Feature
	asked   func() bool
}

// A reader stores the value of one key.
type reader func(*decoder, field) error

// trait is a set of facts about a key.
type trait uint16

const (
	isList      trait = 1 << iota
	isHostPath        // unless the value is one of the key's words
	isVariables       // a mapping with keys of the user's choice
	isTemplates       // a mapping of sandbox blocks, by names of the user's choice
	isDocument        // a mapping whose keys another package judges
	isIgnored
	policy      // it can change while a sandbox runs, and so can all that it holds
	vital       // a misspelling of it is an error even at the top level, among other programs' keys
	commonWords // other programs use the names of its children, so those are never taken for misplaced keys
)

func (k key) is(t trait) bool { return k.traits&t != 0 }

func (k key) with(t trait) key {
	k.traits |= t
	return k
}

// needs marks a scalar whose values, except the default, need a feature of the runtime.
func (k key) needs(feature runtime.Feature) key { return k.needsIf(feature, k.inUse) }

func (k key) needsIf(feature runtime.Feature, asked func() bool) key {
	k.wants = append(k.wants, want{feature, asked})
	return k
}

func (k key) checkedBy(check func() error) key {
	k.check = check
	return k
}

// readBy hands the reading to wrapper, which gets the key's ordinary reader.
func (k key) readBy(wrapper func(*decoder, field, reader) error) key {
	ordinary := k.read
	k.read = func(d *decoder, f field) error { return wrapper(d, f, ordinary) }
	return k
}

// scalar declares a key with one value. Written with no value, it keeps its default.
func scalar[T comparable](name string, dst *T, def T, format format[T]) key {
	return key{
		name: name, words: format.words, traits: format.traits,
		reset: func() { *dst = def },
		check: func() error { return format.check(*dst) },
		show:  func() any { return format.show(*dst) },
		inUse: func() bool { return *dst != def },
		save: func() func() bool {
			saved := *dst
			return func() (changed bool) {
				changed, *dst = *dst != saved, saved
				return changed
			}
		},
		read: func(d *decoder, f field) error {
			if isNull(f.node) || d.skips(f) {
				return nil
			}
			text, variable, err := d.value(f)
			if err != nil {
				return err
			}
			*dst, err = format.read(d.paths, strings.TrimSpace(text))
			return d.badValue(f, variable, err)
		},
	}
}

// optional declares a scalar whose zero value means that it is not set.
func optional[T comparable](name string, dst *T, format format[T]) key {
	var unset T
	k := scalar(name, dst, unset, format.orStoredZero())
	k.show = func() any {
		if *dst == unset {
			return nil
		}
		return format.show(*dst)
	}
	return k
}

// list declares a key with any number of values. Empty and repeated ones are left out.
func list[T comparable](name string, dst *[]T, format format[T]) key {
	return key{
		name: name, traits: format.traits | isList,
		check: func() error { return checkEntries(*dst, format.check) },
		show:  func() any { return showEntries(*dst, format.show) },
		read: func(d *decoder, f field) error {
			items := entries(f)
			seen := make(map[T]bool, len(items))
			for _, earlier := range *dst {
				seen[earlier] = true
			}
			return d.each(items, func(item field) error {
				text, variable, err := d.value(item)
				if text = strings.TrimSpace(text); err != nil || text == "" {
					return err
				}
				v, err := format.read(d.paths, text)
				if err != nil {
					return d.badValue(item, variable, err)
				}
				if !seen[v] {
					seen[v] = true
					*dst = append(*dst, v)
					d.note(item.line, format.note(v))
					d.added(item, v)
				}
				return nil
			})
		},
	}
}

// narrowingList declares a list whose absence allows everything, and which therefore
// may not turn out empty.
func narrowingList[T comparable](name string, dst *[]T, format format[T]) key {
	k := list(name, dst, format).readBy(func(d *decoder, f field, read reader) error {
		if err := read(d, f); err != nil || len(*dst) > 0 {
			return err
		}
		return d.fail(f, hint("the list is empty; name some, or leave the key out to allow all"))
	})
	k.show = func() any {
		if len(*dst) == 0 {
			return nil
		}
		return showEntries(*dst, format.show)
	}
	return k
}

// block declares a mapping that holds only the given keys.
func block(name string, children ...key) key {
	return key{
		name: name, children: children,
		read: func(d *decoder, f field) error { return d.readBlock(f, children) },
		show: func() any { return showKeys(children) },
	}
}

// blocks declares a list of mappings. add checks a whole entry and appends it to dst.
// example is the error for an entry that is not a mapping.
func blocks[T any](name string, dst *[]T, keysOf func(*T) []key, add func(*decoder, field, T) error, example hint) key {
	return key{
		name: name, children: keysOf(new(T)), traits: isList,
		show: func() any { return showEntries(*dst, func(v T) any { return showKeys(keysOf(&v)) }) },
		read: func(d *decoder, f field) error {
			return d.each(entries(f), func(item field) error {
				if isNull(item.node) {
					return nil
				}
				if item.node.Kind != yaml.MappingNode {
					return d.fail(item, example)
				}
				var v T
				if err := d.readEntry(item, keysOf(&v)); err != nil {
					return err
				}
				if err := add(d, item, v); err != nil {
					return d.fail(item, err)
				}
				return nil
			})
		},
	}
}

func (d *decoder) readEntry(item field, known []key) error {
	defer func(was bool) { d.inEntry = was }(d.inEntry)
	d.inEntry = true
	return d.readBlock(item, known)
}

// ignored declares a key that has no effect but a note, which ends with advice.
func ignored(name, advice string) key {
	return key{name: name, traits: isIgnored, read: func(d *decoder, f field) error {
		d.ignored, d.ignoredLine = append(d.ignored, f.key), cmp.Or(d.ignoredLine, f.line)
		d.ignoredAdvice += advice
		return nil
	}}
}

// walk returns each key, with its parent set. It does not enter a key that has any of
// the traits in skip.
func walk(parent string, keys []key, skip trait) (all []key) {
	for _, k := range keys {
		k.parent = parent
		all = append(all, k)
		if !k.is(skip) {
			all = append(all, walk(join(parent, k.name), k.children, skip)...)
		}
	}
	return all
}

func join(parent, name string) string { return strings.TrimPrefix(parent+"."+name, ".") }

func find(keys []key, name string) (key, bool) {
	for _, k := range keys {
		if k.name == name {
			return k, true
		}
	}
	return key{}, false
}
