package allowlist

import "cmp"

// Includes reports whether r matches all that other does. No port means every port.
func (r Rule) Includes(other Rule) bool {
	return r.includesNames(other) && (r.Port == 0 || r.HasPortsOf(other))
}

// Overlaps reports whether something matches both rules. No port means every port.
func (r Rule) Overlaps(other Rule) bool {
	p, q := cmp.Or(r.ports(), everyPort), cmp.Or(other.ports(), everyPort)
	return (r.includesNames(other) || other.includesNames(r)) && p.first <= q.last && q.first <= p.last
}

func (r Rule) includesNames(other Rule) bool {
	if other.Wildcard {
		return r.Wildcard && (r.Host == other.Host || r.Covers(other.Host))
	}
	return r.Covers(other.Host)
}
