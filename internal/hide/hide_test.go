package hide

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		".env": ".env", "./a//b/": "a/b", "keys/**": "keys", "**/*.pem": "**/*.pem", `\[a`: `\[a`,
		"": "", ".": "", "/etc": "", "../a": "", "a/../b": "", "~/a": "", "**": "", "**/**": "", "[a": "", "a\x00": "", "!keep": "",
	} {
		got, err := Parse(text)
		if got != want || (err == nil) != (want != "") || Valid(text) != (text == want && err == nil) {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestMatch(t *testing.T) {
	patterns := []string{".env", "keys", "*/local.*", "**/*.pem", "a/**/b/c"}
	for rel, want := range map[string]bool{
		".env": true, "keys/deep/id": true, "app/local.json": true, "x.pem": true, "1/2/.x.pem": true, "a/b/c": true, "a/b/b/c/d": true,
		"app/.env": false, ".env.example": false, "local.json": false, "1/2/local.json": false, "pem": false, "a/b": false, "b/c": false,
	} {
		if got := Match(patterns, rel); got != want {
			t.Errorf("Match(%q) = %v", rel, got)
		}
	}
}
