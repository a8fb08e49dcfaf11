package store

import "sallyport/internal/narrow"

// ToolRules returns what the tool presets have been found to stand for.
func (s *Sandbox) ToolRules() narrow.ToolRules {
	rules := narrow.ToolRules{}
	for name, tool := range s.Tools {
		rules[name] = tool.Rules
	}
	return rules
}
