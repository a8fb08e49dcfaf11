package kept

import (
	"os"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/home"
	"sallyport/internal/secret"
)

func TestAPlaceholderOutlastsItsValue(t *testing.T) {
	get := func(dir home.Dir, name, text string) Placeholder {
		value, _ := secret.NewValue(text)
		p, err := For(dir, secret.Secret{Env: name, Value: value})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	dir := home.Dir(t.TempDir())
	first := get(dir, "KEY", "ghp_0123456789")
	for _, value := range []string{"github_pat_abcdefghij", ""} {
		if p := get(dir, "KEY", value); p.Core != first.Core || !slices.Equal(p.Prefixes, []string{"ghp_", "github_pat_"}) {
			t.Errorf("%+v became %+v", first, p)
		}
	}
	if get(dir, "OTHER", "ghp_0123456789").Core == first.Core || get(home.Dir(t.TempDir()), "KEY", "ghp_0123456789").Core == first.Core {
		t.Error("another name or another home has the same placeholder")
	}
	if data, err := os.ReadFile(dir.Placeholders()); err != nil || strings.Contains(string(data), "0123456789") {
		t.Errorf("the file holds %s, %v", data, err)
	}
}
