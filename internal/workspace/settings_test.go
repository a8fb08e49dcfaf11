package workspace

import "testing"

func TestURLsLoseTheirCredentials(t *testing.T) {
	for url, want := range map[string]string{
		"https://u:p@ss@h.test/r": "https://h.test/r", "https://u:a/b@h.test/r": "https://h.test/r", "https://u:a#b@h.test/r": "", "https://h.test/r?t=a@b": "",
		"ssh://git:p@h.test:22/r": "ssh://git@h.test:22/r", "u:p@h.test:r": "u@h.test:r", "ext::ssh -i key h": "", "../local": "../local",
		"+refs/heads/*:refs/remotes/o/*": "+refs/heads/*:refs/remotes/o/*",
	} {
		if got := withoutCredentials(url); got != want {
			t.Errorf("%s became %q, want %q", url, got, want)
		}
	}
}
