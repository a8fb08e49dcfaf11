package secret

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
)

func TestGitGetsThePlaceholderForItsHostsAlone(t *testing.T) {
	on := func(placeholder string, hosts ...string) Secret {
		s := Secret{Placeholder: placeholder}
		for _, text := range hosts {
			rule, err := allowlist.ParseRule(text)
			if err != nil {
				t.Fatal(err)
			}
			s.Hosts = append(s.Hosts, rule)
		}
		return s
	}
	settings := GitSettings("'credential.https://own.test.helper=!echo username=me; echo password=mine #'", []Secret{
		on("one", "forge.test", "own.test", "*.corp.test:8443"), on("two", "forge.test", "gitlab.test:9000-9001"),
	})
	for url, want := range map[string]string{
		"https://forge.test/a.git":       "x-access-token one",
		"https://forge.test:443/a.git":   "x-access-token one",
		"https://alice@forge.test/a.git": "alice one",
		"https://a.b.corp.test:8443/a":   "x-access-token one",
		"https://gitlab.test:9001/a":     "oauth2 two",
		"https://own.test/a":             "me mine",
		"http://forge.test/a":            "",
		"https://forge.test:8443/a":      "",
		"https://forge.test.evil.test/a": "",
		"https://corp.test:8443/a":       "",
	} {
		cmd := exec.Command("git", "credential", "fill")
		cmd.Dir, cmd.Stdin = t.TempDir(), strings.NewReader("url="+url+"\n")
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", GitVariable + "=" + settings}
		out, _ := cmd.Output() // it fails if nothing answers
		var got []string
		for line := range strings.Lines(string(out)) {
			if key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key == "username" || key == "password" {
				got = append(got, value)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}
