package config

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// A Setting is a key that a layer sets, with its value or its entries as they were understood:
// paths absolute, names in punycode, aliases written out. The text is not safe to print.
type Setting struct {
	Key    string // dotted, below sandbox
	Values []string
}

// Outline is what a layer says by itself.
type Outline struct {
	Settings []Setting
	// Sandbox has them over the defaults. A variable's name stands in place of its value.
	Sandbox Sandbox
	Notes   []string
}

// Outline checks l and lists all that it sets. It reads no variable but HOME.
func (l Layer) Outline() (Outline, error) {
	c, s := Default(), newStack()
	named := func(name string) (string, bool) {
		if name == "HOME" {
			return os.LookupEnv(name)
		}
		return "<the value of your variable " + name + ">", true
	}
	if err := s.readLayers(c, []Layer{l}, named, everything); err != nil {
		return Outline{}, err
	}
	o := Outline{Sandbox: c.Sandbox, Notes: c.Notes}
	for _, k := range walk("sandbox", sandboxKeys(&c.Sandbox), isList) {
		name := join(k.parent, k.name)
		if !s.layered[name] || k.children != nil && !k.is(isList) {
			continue
		}
		if values := describeKey(k, &c.Sandbox); len(values) > 0 {
			o.Settings = append(o.Settings, Setting{strings.TrimPrefix(name, "sandbox."), values})
		}
	}
	return o, nil
}

// describeKey masks nothing: a layer has no secret of its own, and none was looked up.
func describeKey(k key, s *Sandbox) (values []string) {
	if k.is(isVariables) {
		for _, name := range slices.Sorted(maps.Keys(s.Environment)) {
			values = append(values, name+"="+s.Environment[name])
		}
		return values
	}
	entries, isList := k.show().([]any)
	if !isList {
		return []string{describe(k.show(), k)}
	}
	for i, entry := range entries {
		if k.name == "secrets" {
			entry.(map[string]any)["value"] = s.Secrets[i].Value.Reveal()
		}
		values = append(values, describe(entry, k))
	}
	return values
}

func describe(value any, k key) string {
	var parts []string
	switch v := value.(type) {
	case nil:
		return ""
	case []any:
		for _, entry := range v {
			parts = append(parts, describe(entry, k))
		}
		return strings.Join(parts, " ")
	case map[string]any:
		for _, child := range k.children {
			if text := describe(v[child.name], child); text != "" && v[child.name] != false {
				parts = append(parts, child.name+": "+text)
			}
		}
		return strings.Join(parts, ", ")
	}
	return fmt.Sprint(value)
}
