package recipe

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sallyport/internal/config"
	"sallyport/internal/secret"
)

func TestOwnSettingsComeWithoutCredentials(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	shaped := "ghp_" + strings.Repeat("PRIVATE", 5)
	for name, content := range map[string]string{
		".a/settings.json": `{"theme": "kept-1", "big": 12345678901234567890, "env": {"X": "PRIVATE"}, "apiKeyHelper": "echo PRIVATE",
			"provider": {"p": {"options": {"apiKey": "PRIVATE", "timeout": "kept-2"}}}, "note": "PRIVATE", "note": "kept-3",
			"hook": ["curl", "https://h.test/?token=PRIVATEPRIVATE"], "other": "` + shaped + `", // PRIVATE
		}`,
		".a/config.toml": "model = 'kept-4' # PRIVATE\n[model_providers.p]\nexperimental_bearer_token = 'PRIVATE'\nhttp_headers = {A = 'PRIVATE'}\n" +
			"[mcp_servers.m]\nargs = ['PRIVATE']\n[[profiles]]\nname = 'kept-5'\npassword = 'PRIVATE'\n",
		".a/config.yaml":              "name: kept-6\nlicense_key: PRIVATE7f3a9c1e5b\nclient_secret: PRIVATE\n",
		".a/broken.json":              `{"env": "PRIVATE"`,
		".a/unlisted":                 "PRIVATE",
		".a/.credentials.json":        "PRIVATE",
		".a/skills/s/SKILL.md":        "kept-7: set the token, as in sk-ant-..., and use a task-runner",
		".a/skills/s/.env.local":      "PRIVATE",
		".a/skills/s/.git/config":     "PRIVATE",
		".a/skills/s/run.sh":          "TOKEN=" + shaped,
		".a/skills/s/config.json":     `{"api_key": "PRIVATE7f3a9c1e5b"}`,
		".a/skills/s/agent.md":        "---\nenv:\n  DB_PASSWORD: PRIVATE7f3a9c1e5b\n---",
		".a/skills/s/default.rules":   `prefix_rule(["curl", "-H", "Authorization: Bearer PRIVATE7f3a9c1e5b"])`,
		".a/skills/s/prod.env":        "PRIVATE",
		".a/skills/s/.envrc":          "PRIVATE",
		".a/skills/s/.mcp.json":       "PRIVATE",
		".a/skills/s/example.py":      "kept-9; api_key = 'YOUR_API_KEY_GOES_HERE'; token = read_oauth2_token_from_file()",
		".a/skills/s/known.md":        "the-PRIVATE-value",
		".a/skills/s/large":           strings.Repeat("PRIVATE", 1<<19),
		"mounted/file":                "",
		"dotfiles/shared/SKILL.md":    "kept-8",
		"dotfiles/shared/secrets.yml": "PRIVATE",
	} {
		write(t, home, name, content)
	}
	for name, target := range map[string]string{
		".a/skills/shared": "../../dotfiles/shared", ".a/skills/s/notes.md": "../../unlisted", ".a/skills/login.md": "../.credentials.json",
		".a/NOTES.md": "../mounted/NOTES.md", "mounted/NOTES.md": "../.a/unlisted", ".a/skills/loop": ".", ".a/skills/dangling": "nowhere",
	} {
		if err := os.Symlink(target, filepath.Join(home, name)); err != nil {
			t.Fatal(err)
		}
	}
	if err := syscall.Mkfifo(filepath.Join(home, ".a/skills/pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	value, _ := secret.NewValue("the-PRIVATE-value")
	start := Start{Recipe: &Recipe{Settings: strings.Fields("~/.a/settings.json ~/.a/config.toml ~/.a/config.yaml ~/.a/broken.json ~/.a/missing ~/.a/NOTES.md ~/.a/skills")}}

	files, notes, err := start.OwnSettings(config.Sandbox{Secrets: []secret.Secret{{Value: value}}, Mounts: []config.Mount{{HostPath: home + "/mounted", ContainerPath: "/m"}}})
	if err != nil {
		t.Fatal(err)
	}
	var all string
	for _, f := range files {
		if all += string(f.Data); strings.Contains(string(f.Data), "PRIVATE") {
			t.Errorf("%s has %.300s", f.Path, f.Data)
		}
	}
	for _, want := range strings.Fields("kept-1 kept-2 kept-3 kept-4 kept-5 kept-6 kept-7 kept-8 kept-9 12345678901234567890") {
		if !strings.Contains(all, want) {
			t.Errorf("%s was lost", want)
		}
	}
	if said := strings.Join(notes, "\n"); !strings.Contains(said, "provider.p.options.apiKey") || !strings.Contains(said, "broken.json is not copied") || strings.Contains(said, "PRIVATE") {
		t.Errorf("got the notes %s", said)
	}
}
