package config

import (
	"cmp"
	"fmt"

	"sallyport/internal/runtime/catalog"
)

// Validate holds a spec that arrived as JSON to the limits that the loader puts
// on a file. It does no I/O, and accepts whatever the loader and flags produce.
func (s Sandbox) Validate() error {
	for _, k := range walk("sandbox", sandboxKeys(&s), isList) {
		if k.check == nil {
			continue
		}
		if err := k.check(); err != nil {
			return fmt.Errorf("%s: %w", join(k.parent, k.name), err)
		}
	}
	return s.checkFeatures()
}

// RuntimeName is Runtime with its default filled in.
func (s Sandbox) RuntimeName() string { return cmp.Or(s.Runtime, catalog.Default) }

// checkFeatures refuses the settings that need a feature which the chosen runtime or isolation lacks.
func (s Sandbox) checkFeatures() error {
	lacks := catalog.Capabilities(s.RuntimeName()).Lacks
	for _, k := range walk("sandbox", sandboxKeys(&s), isList) {
		for _, w := range k.wants {
			if reason, lacked := lacks[w.feature]; lacked && w.asked() {
				return hintf("%s: the %s runtime %s; remove this setting, or use the %s runtime", join(k.parent, k.name), s.RuntimeName(), reason, catalog.Default)
			}
		}
	}
	return cmp.Or(s.checkClaims(), s.checkDocker())
}

func checkEntries[T any](list []T, check func(T) error) error {
	for _, v := range list {
		if check(v) != nil {
			return errBadEntry
		}
	}
	return nil
}

const errBadEntry = hint("an entry is empty or not valid")

func require(ok bool, advice hint) error {
	if ok {
		return nil
	}
	return advice
}
