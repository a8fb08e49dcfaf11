package internal_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/config"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// eachMatch calls check with the first group of each match of pattern in the manual.
func eachMatch(t *testing.T, pattern string, check func(page, match string)) {
	pages, _ := filepath.Glob("../docs/*.md")
	found := 0
	for _, page := range append(pages, "../README.md") {
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, page), -1) {
			check(page, m[1])
			found++
		}
	}
	if found == 0 {
		t.Fatalf("nothing in the manual matches %s", pattern)
	}
}

func TestManualsExamplesLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "example.yaml")
	anything := func(name string) (string, bool) { return "/the-long-value-of-" + name, true }
	eachMatch(t, "(?s)```yaml\n(.*?)```", func(page, example string) {
		if err := os.WriteFile(path, []byte(example), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := config.Load(path, anything); err != nil {
			t.Errorf("%s: %v in\n%s", page, err, example)
		}
	})
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^a-z0-9_ -]`)
	eachMatch(t, `\]\(([^):]+)\)`, func(page, link string) {
		file, anchor, _ := strings.Cut(link, "#")
		target := page
		if file != "" {
			target = filepath.Join(filepath.Dir(page), file)
		}
		if _, err := os.Stat(target); err != nil {
			t.Errorf("%s: %v", page, err)
		} else if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(t, target), -1), func(m []string) bool {
			return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-") == anchor
		}) {
			t.Errorf("%s: %s has no such heading", page, link)
		}
	})
}

func TestManualNamesOnlyTestsThatExist(t *testing.T) {
	var source strings.Builder
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			source.WriteString(read(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	eachMatch(t, `\b((?:Test|Fuzz)[A-Z]\w+)`, func(page, name string) {
		if !strings.Contains(source.String(), "func "+name+"(") {
			t.Errorf("%s: there is no test %s", page, name)
		}
	})
}
