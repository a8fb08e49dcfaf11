// Package shape describes an interface as a set of facts, and says which of an
// earlier version's facts a later version has broken.
//
// A fact is one line, "PLACE: WHAT". A place is a subject, such as a route, and
// then a path in its JSON:
//
//	GET /v1/log 200 reply.records[](kind=gap).count: number
package shape

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// What a fact can say, besides a JSON type and a value.
const (
	// Exists is for a place that has nothing more to be said about it.
	Exists = "exists"
	// Always marks a field that every reply has.
	Always = "always present"
	// Required marks a field that every request must have. It is the one fact
	// that may be dropped, and may not be added.
	Required = "required"
)

// Facts holds, for each place, what is true of it.
type Facts map[string][]string

// Add adds a fact.
func (f Facts) Add(place, what string) {
	if !f.Has(place, what) {
		f[place] = append(f[place], what)
		slices.Sort(f[place])
	}
}

// Has reports whether f holds a fact.
func (f Facts) Has(place, what string) bool { return slices.Contains(f[place], what) }

// Places returns the places, sorted.
func (f Facts) Places() []string { return slices.Sorted(maps.Keys(f)) }

// String returns a sorted line for each fact.
func (f Facts) String() string {
	var text strings.Builder
	for _, place := range f.Places() {
		for _, what := range f[place] {
			fmt.Fprintf(&text, "%s: %s\n", place, what)
		}
	}
	return text.String()
}

// Parse reads what String wrote. A text with no facts is an error, since it would pin nothing.
func Parse(text string) (Facts, error) {
	f := Facts{}
	for i, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n") {
		place, what, ok := strings.Cut(line, ": ")
		if !ok {
			return nil, fmt.Errorf("line %d: %q is not PLACE: WHAT", i+1, line)
		}
		f.Add(place, what)
	}
	return f, nil
}
