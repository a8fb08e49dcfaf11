package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Set reads values as a file's key would be read, given by its dotted name below sandbox, but
// takes no $NAME. A list is added to, and a scalar takes one value. Errors are only the advice.
func (s *Sandbox) Set(name string, values ...string) error {
	keys := walk("", sandboxKeys(s), isList)
	i := slices.IndexFunc(keys, func(k key) bool { return join(k.parent, k.name) == name })
	if i < 0 {
		return fmt.Errorf("there is no key %s", name)
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, v := range values {
		if strings.TrimSpace(v) == "" { // which a file's list would skip
			return errBadEntry
		}
		if strings.HasPrefix(v, "$") && name != "setup" {
			v = "$" + v
		}
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: v})
	}
	if !keys[i].is(isList) && len(values) == 1 {
		list = list.Content[0]
	}
	return keys[i].read(new(decoder), field{node: list})
}

// UnsetVariables returns the $NAMEs that a loader's error says have no value, sorted.
func UnsetVariables(err error) (names []string) {
	for _, mistake := range leaves(err) {
		if name, ok := mistake.(unsetError); ok { //nolint:errorlint // a leaf wraps nothing
			names = appendNew(names, string(name))
		}
	}
	slices.Sort(names)
	return names
}

// onlyUnset reports whether nothing is wrong but that some $NAMEs have no value.
func onlyUnset(err error) bool {
	return !slices.ContainsFunc(leaves(err), func(mistake error) bool { return UnsetVariables(mistake) == nil })
}

// leaves returns the errors in err's tree that wrap no other.
func leaves(err error) (all []error) {
	switch e := err.(type) { //nolint:errorlint // this walks the tree itself
	case nil:
		return nil
	case interface{ Unwrap() error }:
		return leaves(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			all = append(all, leaves(inner)...)
		}
		return all
	}
	return []error{err}
}
