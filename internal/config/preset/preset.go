// Package preset names the sets of hosts that common jobs need. A static preset is
// a list of rules. A tool preset has none of its own: it stands for the registries
// that a package manager in the sandbox's image is configured for.
package preset

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sallyport/internal/allowlist"
)

// Reason marks the records that say which host and port a tool preset stands for.
// Their rule is its name.
const Reason = "preset"

// Name is a preset's name.
type Name string

var static = map[Name][]allowlist.Rule{
	"pypi":        rules("pypi.org files.pythonhosted.org"),
	"cargo":       rules("index.crates.io static.crates.io"),
	"huggingface": rules("huggingface.co hf.co *.hf.co"),
	"github": rules(`github.com api.github.com codeload.github.com
		raw.githubusercontent.com objects.githubusercontent.com release-assets.githubusercontent.com`),
	"anthropic":  rules("api.anthropic.com"),
	"openai":     rules("api.openai.com"),
	"gemini":     rules("generativelanguage.googleapis.com"),
	"openrouter": rules("openrouter.ai"),
}

func rules(list string) (parsed []allowlist.Rule) {
	for text := range strings.FieldsSeq(list) {
		rule, err := allowlist.ParseRule(text)
		if err != nil {
			panic(err)
		}
		parsed = append(parsed, rule)
	}
	return parsed
}

// Static returns the names of the static presets, sorted.
func Static() []Name { return slices.Sorted(maps.Keys(static)) }

// Tools returns the names of the tool presets, sorted.
func Tools() []Name { return slices.Sorted(maps.Keys(tools)) }

// Parse reads a preset's name in any letter case.
func Parse(s string) (Name, error) {
	if n := Name(strings.ToLower(strings.TrimSpace(s))); n.Valid() {
		return n, nil
	}
	return "", fmt.Errorf("%.40q is not a preset; use %s", s, Join(slices.Concat(Static(), Tools())))
}

// Valid reports whether there is such a preset.
func (n Name) Valid() bool { return static[n] != nil || n.IsTool() }

// IsTool reports whether the preset's rules depend on the image.
func (n Name) IsTool() bool { return tools[n] != nil }

// Rules returns a static preset's rules, and nil for a tool preset.
func (n Name) Rules() []allowlist.Rule { return slices.Clone(static[n]) }

// Join lists names or rules for a message.
func Join[T Name | allowlist.Rule](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	return strings.Join(words, ", ")
}
