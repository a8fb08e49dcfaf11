package config

import (
	"maps"
	"slices"

	"sallyport/internal/allowlist"
	"sallyport/internal/config/preset"
)

// Origins says where the rules of Network.Allow came from. A rule can have several origins.
// It has none in a Network that was stored before they were.
type Origins struct {
	// File is how many of the first rules the file lists. A file may have too many to keep twice.
	File int              `json:"file,omitempty"`
	Flag []allowlist.Rule `json:"flag,omitempty"`
	// Presets has the static presets' rules as they were, since another version may have others.
	Presets map[preset.Name][]allowlist.Rule `json:"presets,omitempty"`
	Layers  []LayerOrigin                    `json:"layers,omitempty"`
}

// allowByFlag adds a rule that --allow gave.
func (n *Network) allowByFlag(rule allowlist.Rule) {
	n.Allow, n.Origins.Flag = appendNew(n.Allow, rule), appendNew(n.Origins.Flag, rule)
}

// allowPresets adds the rules of n's static presets to its own. Those of tool presets
// are added by whoever has the image.
func (n *Network) allowPresets() {
	for _, name := range slices.DeleteFunc(slices.Clone(n.Presets), preset.Name.IsTool) {
		known := map[preset.Name][]allowlist.Rule{name: name.Rules()} // copies of a config share the old map
		maps.Copy(known, n.Origins.Presets)
		n.Allow, n.Origins.Presets = appendNew(n.Allow, name.Rules()...), known
	}
}
