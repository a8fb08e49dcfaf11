package shape

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Breaks returns a sentence for each way in which now would break a program that
// was written against released. What lay inside a place that is gone is not listed.
func Breaks(released, now Facts) (breaks []string) {
	now = withoutNewVariants(now, released)
	gone := func(place string) bool { return released[place] != nil && now[place] == nil }
	for _, place := range released.Places() {
		was, is := released[place], now[place]
		lost := slices.DeleteFunc(slices.Clone(was), func(what string) bool { return what == Required || slices.Contains(is, what) })
		switch {
		case gone(place):
			if !gone(parent(place)) {
				breaks = append(breaks, fmt.Sprintf("%s is gone (was: %s)", place, list(was)))
			}
		case slices.Equal(was, []string{"null"}): // its type was never seen
		case len(lost) > 0:
			breaks = append(breaks, fmt.Sprintf("%s has changed (was: %s; now: %s)", place, list(lost), list(is)))
		case slices.ContainsFunc(is, func(what string) bool { return isType(what) && !slices.Contains(was, what) }):
			breaks = append(breaks, fmt.Sprintf("%s has a new type (was: %s; now: %s)", place, list(was), list(is)))
		}
	}
	for _, place := range now.Places() {
		// No old request has a new object, so that may require what it likes.
		if now.Has(place, Required) && !released.Has(place, Required) && released[parent(place)] != nil {
			breaks = append(breaks, place+" is newly required")
		}
	}
	return breaks
}

var variant = regexp.MustCompile(`\(\w+=[\w-]+\)`)

// withoutNewVariants undoes the split of objects that had no type or kind in released,
// since gaining one is an addition like any other.
func withoutNewVariants(now, released Facts) Facts {
	split := map[string]bool{} // by the place up to the variant's value
	for place := range released {
		if strings.HasSuffix(place, ")") {
			split[place[:strings.LastIndex(place, "=")]] = true
		}
	}
	merged := Facts{}
	for place, whats := range now {
		kept, end := "", 0
		for _, at := range variant.FindAllStringIndex(place, -1) {
			kept, end = kept+place[end:at[0]], at[1]
			if field, _, _ := strings.Cut(place[at[0]:end], "="); split[kept+field] {
				kept += place[at[0]:end]
			}
		}
		for _, what := range whats {
			merged.Add(kept+place[end:], what)
		}
	}
	return merged
}

// parent returns the place that holds this one.
func parent(place string) string {
	return place[:max(0, strings.LastIndexAny(place, " .[("))]
}

func isType(what string) bool {
	return slices.Contains([]string{"object", "array", "string", "time", "integer", "number", "boolean", "null"}, what)
}

func list(whats []string) string { return strings.Join(whats, ", ") }
