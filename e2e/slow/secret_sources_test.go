package slow

import (
	"crypto/rand"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

func TestValuesFromFilesAndCommandsOutlastAReboot(t *testing.T) {
	t.Parallel()
	h, stem := lab.NewHost(t, "api"), rand.Text()
	home := lab.NewHome(t, lab.TrustOrigins(t), lab.Set("sandbox.network.allow_domains", h.Name), lab.Set("sandbox.secrets", []map[string]string{
		{"env": "BY_FILE", "file": "~/keys/key", "hosts": h.Name}, {"env": "BY_COMMAND", "command": "tr a-z A-Z <~/keys/key", "hosts": h.Name},
	}))
	keys := home.Mkdir(t, "keys")
	home.Run(t, "run", "--", "true").WantCode(125).WantText("the secret BY_FILE: cannot read", "the secret BY_COMMAND: its command failed")
	home.WriteFile(t, "keys/key", "ghp_"+stem+"\n")
	home.Run(t, "run", "-v", keys+":/keys:ro", "--", "true").WantCode(125).WantText("the sandbox could read or change its file")
	saved := home.Run(t, "run", "--", "sh", "-c", `printf %s "$BY_FILE"`).WantCode(0).WantText("ghp_sallyport_").Stdout

	// An earlier sandbox's placeholder stands for the value, whatever kind of key that is now.
	s := lab.Sandbox{}
	wantValue := func(value string) {
		t.Helper()
		s.Sh(t, `curl -sS https://%s/authorization -H "Authorization: %s $BY_COMMAND"`, h, saved).
			WantStdout(servers.Digest(strings.NewReader(value + " " + strings.ToUpper(value))))
	}
	change := func(value string) string {
		home.WriteFile(t, "keys/key", value+stem+"\n")
		return value + stem
	}
	value := change("glpat-")
	s = home.NewSandbox(t)
	wantValue(value)
	value = change("reloaded")
	home.Run(t, "reload", s.ID).OK()
	wantValue(value)
	value = change("restarted")
	home.Run(t, "stop", s.ID).OK()
	home.Run(t, "start", s.ID).OK()
	wantValue(value)

	sidecar := s.Container(t, "sidecar")
	home.Run(t, "stop").OK()
	lab.Docker(t, "kill", string(sidecar))
	value = change("rebooted")
	lab.Eventually(t, "the daemon to get the values", func() bool {
		return s.Sh(t, `curl -fsS https://%s/ -H "Authorization: $BY_FILE $BY_COMMAND"`, h).Code == 0
	})
	wantValue(value)

	stored, _ := filepath.Glob(filepath.Join(home.Dir, "*.*"))
	for _, path := range stored {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), stem) {
			t.Errorf("a value is in %s", path)
		}
	}
}

func TestGitUsesASecretWithNoHelper(t *testing.T) {
	t.Parallel()
	token, repositories := "ghp_"+rand.Text(), t.TempDir()
	lab.Check(t, exec.Command("git", "init", "-q", "--bare", "-b", "main", repositories+"/app.git").Run())
	forge := lab.Serve(t, lab.Unique("forge")+".test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token {
			w.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		env := []string{"GIT_PROJECT_ROOT=" + repositories, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"}
		(&cgi.Handler{Path: "/usr/bin/git", Args: []string{"http-backend"}, Env: env}).ServeHTTP(w, r)
	}))
	home := lab.NewHome(t, lab.TrustOrigins(t), lab.Env("TOKEN="+token), lab.Set("sandbox.secrets", map[string]any{
		"env": "TOKEN", "value": "$TOKEN", "hosts": forge.Name, "exclusive": true,
	}))
	s := home.NewSandbox(t, "--allow", forge.Name)
	url := "https://" + forge.Name + "/app.git"

	s.Sh(t, "env -u GIT_CONFIG_PARAMETERS git ls-remote %s", url).WantFailure().WantText("could not read Username")
	s.Sh(t, `cd "$(mktemp -d)" && git clone -q %s . && git -c user.name=T -c user.email=t@example.test commit -q --allow-empty -m one &&
		git -c push.default=current push -q origin HEAD:main`, url).WantCode(0)
	s.Sh(t, "git ls-remote https://alice@%s/app.git", forge).WantCode(0).WantText("refs/heads/main")
	s.Sh(t, `git config --global credential.helper '!echo username=me; echo password=my-own-long-password-for-it #' && git ls-remote %s`, url).
		WantFailure().WantText("403")
}
