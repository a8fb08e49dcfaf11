package recipe

import (
	"fmt"
	"slices"

	"sallyport/internal/allowlist"
	"sallyport/internal/config"
)

// RefusedHosts returns a warning for each host that the recipe allows and the user's settings
// refuse. An agent that cannot reach its model tries again for minutes, and does not say why.
func RefusedHosts(n config.Network) (warnings []string) {
	policy := allowlist.Compile(n.Spec)
	for _, rule := range n.Allow {
		needed := slices.ContainsFunc(n.Origins.Layers, func(l config.LayerOrigin) bool {
			return l.Kind == config.LayerRecipe && slices.Contains(l.Added["allow_domains"], rule.String())
		})
		if !needed || rule.Wildcard {
			continue
		}
		target, err := allowlist.ParseTarget(rule.String(), 443)
		if err != nil { // a range of ports
			continue
		}
		if d := policy.Decide(target); d.Verdict == allowlist.Deny {
			why, _ := d.Explain(target)
			warnings = append(warnings, fmt.Sprintf("warning: the agent needs %s, and may try it for minutes, but %s", rule, why))
		}
	}
	return warnings
}
