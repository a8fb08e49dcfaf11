package allowlist

// RuleSet is a list of allow rules, indexed.
type RuleSet struct{ rules index }

// NewRuleSet indexes rules.
func NewRuleSet(rules []Rule) RuleSet { return RuleSet{newIndex(rules)} }

// Opens reports whether the rules, between them, allow every name and port that r allows.
func (s RuleSet) Opens(r Rule) bool {
	name := r.Host
	if r.Wildcard { // no rule has this name, so only a wildcard that includes r covers it
		name = Host{name: "*." + r.Host.name}
	}
	for _, ports := range r.opened() {
		for port := ports.first; ports.has(port); port++ {
			found, ok := s.rules.match(name, port, isWebPort(port))
			if !ok {
				return false
			}
			port = max(port, found.ports().last)
		}
	}
	return true
}
