package version

import (
	"strings"
	"testing"

	"github.com/distribution/reference"
)

func FuzzEveryVersionGivesATag(f *testing.F) {
	for _, version := range []string{"dev", "", "v1.2.3+build.4", "-dirty", ".1", "a/b:c@d e", "é\xff\n", strings.Repeat("1", 129)} {
		f.Add(version)
	}
	f.Fuzz(func(t *testing.T, version string) {
		name := ProxyRepository + ":" + Tag(version)
		if parsed, err := reference.ParseNamed(name); err != nil || parsed.String() != name {
			t.Errorf("%q gives %q: %v", version, name, err)
		}
	})
}

func TestTagKeepsWhatItCan(t *testing.T) {
	for version, want := range map[string]string{"dev": "dev", "v1.2.3-4-gabc-dirty": "v1.2.3-4-gabc-dirty", "1.0+x": "1.0_x"} {
		if got := Tag(version); got != want {
			t.Errorf("Tag(%q) = %q, want %q", version, got, want)
		}
	}
	if long := strings.Repeat("1", maxTag); Tag(long+"a") == Tag(long+"b") {
		t.Error("two long versions share a tag")
	}
}
