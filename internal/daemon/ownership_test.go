package daemon

import (
	"slices"
	"testing"
)

func TestLeaseFromAStaleListingIsLetGo(t *testing.T) {
	l := &leased{held: map[string]bool{"being made": true}}
	for _, c := range []struct {
		listing         map[string]bool
		found, vanished []string
	}{
		{listing: map[string]bool{"removed since": false}, found: []string{"removed since"}},
		{listing: map[string]bool{"removed since": false}},
		{vanished: []string{"removed since"}},
		{listing: map[string]bool{"being made": true}},
	} {
		if found, vanished := l.compare(c.listing); !slices.Equal(found, c.found) || !slices.Equal(vanished, c.vanished) {
			t.Errorf("%+v: found %q, and %q vanished", c, found, vanished)
		}
	}
}
