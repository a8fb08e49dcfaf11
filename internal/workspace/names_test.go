package workspace

import (
	"strings"
	"testing"
)

func TestUnsafePaths(t *testing.T) {
	for _, name := range []string{"", ".", "../x", "/x", "a//b", "a\x00", ".git/x", "a/.GIT/x", ".git. /x", ".git:s/x", "GIT~1/x", ".g\u200cit/x", `a\.git\x`, strings.Repeat("a", 256)} {
		if unsafePath(name) == "" {
			t.Errorf("%q may be written", name)
		}
	}
	for _, name := range []string{"a", ".gitignore", ".github/x", "a.git/x", "\xff", "a b/-c"} {
		if why := unsafePath(name); why != "" {
			t.Errorf("%q: %s", name, why)
		}
	}
}
