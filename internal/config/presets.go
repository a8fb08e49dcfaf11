package config

import (
	"fmt"
	"slices"

	"sallyport/internal/config/preset"
)

// allowPresets adds the rules of n's static presets to its own. Those of tool presets
// are added by whoever has the image.
func (n *Network) allowPresets() {
	n.Allow = slices.Clip(n.Allow) // copies of n may share the array
	for _, name := range n.Presets {
		for _, rule := range name.Rules() {
			if !slices.Contains(n.Allow, rule) {
				n.Allow = append(n.Allow, rule)
			}
		}
	}
}

// ToolPresets returns the presets whose rules depend on the image, and are not in n.Allow.
func (n Network) ToolPresets() []preset.Name {
	return slices.DeleteFunc(slices.Clone(n.Presets), func(name preset.Name) bool { return !name.IsTool() })
}

func (f Flags) applyPresets(n *Network) error {
	n.Presets = slices.Clip(n.Presets)
	for _, text := range f.Presets {
		name, err := preset.Parse(text)
		if err != nil {
			return fmt.Errorf("--preset: %w", err)
		}
		if !slices.Contains(n.Presets, name) {
			n.Presets = append(n.Presets, name)
		}
	}
	n.allowPresets()
	return nil
}
