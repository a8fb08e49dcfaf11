package allowlist

import (
	"iter"
	"slices"
)

// index finds the rules for a name with one map lookup per label of that name,
// however many rules there are.
type index map[pattern][]uint16 // ports, sorted; 0 stands for a rule without one

type pattern struct {
	host     Host
	wildcard bool
}

func newIndex(rules []Rule) index {
	ix := make(index, len(rules))
	for _, r := range rules {
		key := pattern{r.Host, r.Wildcard}
		ix[key] = append(ix[key], r.Port)
	}
	for _, ports := range ix {
		slices.Sort(ports)
	}
	return ix
}

// covering yields the patterns that cover h with their ports, most specific first.
func (ix index) covering(h Host) iter.Seq2[pattern, []uint16] {
	return func(yield func(pattern, []uint16) bool) {
		if len(ix) == 0 {
			return
		}
		for key := (pattern{host: h}); !key.host.IsZero(); key = (pattern{key.host.Parent(), true}) {
			if ports, ok := ix[key]; ok && !yield(key, ports) {
				return
			}
		}
	}
}

// match returns the most specific rule for h and port. Rules without a port
// count only if portless is true.
func (ix index) match(h Host, port uint16, portless bool) (Rule, bool) {
	for key, ports := range ix.covering(h) {
		if _, ok := slices.BinarySearch(ports, port); ok {
			return Rule{key.host, key.wildcard, port}, true
		}
		if portless && ports[0] == 0 {
			return Rule{key.host, key.wildcard, 0}, true
		}
	}
	return Rule{}, false
}

// allowedPorts yields every port that the rules, read as allow rules, open on h.
func (ix index) allowedPorts(h Host) iter.Seq[uint16] {
	return func(yield func(uint16) bool) {
		for _, ports := range ix.covering(h) {
			for _, port := range ports {
				if port == 0 && (!yield(443) || !yield(80)) || port != 0 && !yield(port) {
					return
				}
			}
		}
	}
}
