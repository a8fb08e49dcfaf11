package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// imageWith returns the lab's image with this machine's npm and more files, all executable.
func imageWith(t *testing.T, files map[string]string) string {
	t.Helper()
	cli, err := filepath.EvalSymlinks(lab.Need(t, "/usr/bin/npm"))
	lab.Check(t, err)
	root, npmDir := t.TempDir(), filepath.Dir(filepath.Dir(cli))
	if modules := filepath.Dir(npmDir); modules == "/usr/share/nodejs" { // Debian's npm is spread over many packages
		npmDir = modules
	}
	files["usr/local/bin/npm"] = "#!/bin/sh\nexec node " + cli + " \"$@\"\n"
	for name, content := range files {
		lab.Check(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o755))
		lab.Check(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o755))
	}
	name := lab.Unique(lab.Prefix + "tools")
	lab.Docker(t, "create", "--pull", "never", "--name", name, lab.Image(t), "true")
	defer lab.Docker(t, "rm", name)
	lab.Docker(t, "cp", root+"/.", name+":/")
	// From the root, since its links lead out of its directory.
	if out, err := exec.Command("sh", "-c", `tar -C / -c ".$0" | docker cp - "$1:/"`, npmDir, name).CombinedOutput(); err != nil {
		t.Fatalf("copy npm: %v: %s", err, out)
	}
	lab.Docker(t, "commit", name, name)
	t.Cleanup(func() { lab.Docker(t, "rmi", name) })
	return name
}

func TestToolPresetsFollowTheImage(t *testing.T) {
	t.Parallel()
	npm, scoped, oneLine, stanza := lab.NewHost(t, "npm"), lab.NewHost(t, "scoped"), lab.NewHost(t, "list"), lab.NewHost(t, "stanza")
	spy := lab.NewHost(t, "spy")
	image := imageWith(t, map[string]string{
		"root/.npmrc":              fmt.Sprintf("registry=https://me:hunter2@%s/\n@acme:registry=https://%s/\n", npm, scoped),
		"etc/apt/apt.conf.d/99lab": `Dir::Etc::sourceparts "/etc/apt/lab";` + "\n",
		"etc/apt/sources.list":     fmt.Sprintf("deb [trusted=yes] http://%s/debian ./\n", oneLine),
		"etc/apt/lab/lab.sources":  fmt.Sprintf("Types: deb\nURIs: http://%s/debian\nSuites: ./\nTrusted: yes\n", stanza),

		// This names one more host for each thing that it gets hold of.
		"hostile/go": fmt.Sprintf(`#!/bin/sh
			curl -s --max-time 5 http://%s/ >/dev/null && got=$got,network.test
			test -e %s && got=$got,mount.test
			env | grep -q hunter2 && got=$got,secret.test
			echo "{\"GOPROXY\": \"$GOPROXY$got,*.wild.test,http://198.51.100.9\"}"`, spy, lab.CAPath),
		"hostile/npm":   "#!/bin/sh\nexec yes\n",
		"hostile/conda": "#!/bin/sh\necho hunter2; exit 3\n",
	})
	t.Run("installs", func(t *testing.T) { testInstallsByPreset(t, image, npm, scoped, oneLine, stanza) })
	t.Run("hostile tools", func(t *testing.T) { testHostileTools(t, image, spy) })
}

func testInstallsByPreset(t *testing.T, image string, npm, scoped, oneLine, stanza lab.Host) {
	unlisted := lab.NewHost(t, "unlisted")
	engine, probes := lab.NewEngine(t), new(atomic.Int32)
	engine.SetHook(func(_ http.ResponseWriter, r *http.Request) bool {
		if name := r.URL.Query().Get("name"); strings.Contains(name, "-preset-") && strings.HasSuffix(name, "-proxy") {
			probes.Add(1)
		}
		return false
	})
	home := lab.NewHome(t, engine.Option(), lab.Set("sandbox.image", image), lab.Set("sandbox.network.approval", "deny"),
		lab.Set("sandbox.network.presets", []string{"npm", "apt"}))

	first := home.Run(t, "run", "-d", "--name", "first", "--preset", "conda", "--", "sleep", "600").OK().WantText(
		fmt.Sprintf("npm allows %s, %s,", npm.Port(443), scoped.Port(443)),
		fmt.Sprintf("apt allows %s, %s,", oneLine.Port(80), stanza.Port(80)), "the image has no conda")
	s := lab.Sandbox{Home: home, ID: "first"}
	s.Sh(t, `cd "$(mktemp -d)" && npm install --loglevel http --fetch-retries 0 --no-audit --no-update-notifier %[1]s >&2 &&
		node -e 'require("%[1]s")'`, servers.Package).WantCode(0).WantStdout(servers.Installed + "\n")
	s.Sh(t, "apt-get -qq update --error-on=any && apt-get -qq install %[1]s && %[1]s", servers.Package).WantCode(0).WantText(servers.Installed)
	home.Run(t, "rm", s.ID).OK()
	home.WantNothingLeft(t)

	home.Run(t, "stop").OK()
	s = home.NewSandbox(t)
	if probes.Load() != 1 {
		t.Errorf("the image was read %d times, want once", probes.Load())
	}
	wantThrough(t, s, scoped, scoped, tlsProbe)
	wantStopped(t, s, scoped, httpProbe) // only the port of its URL
	wantStopped(t, s, unlisted, tlsProbe)
	unlisted.WantSilence(t)

	home.Run(t, "revoke", s.ID, scoped.Name).OK()
	home.Run(t, "reload").OK().WantText(scoped.Port(443) + " stays revoked")
	wantStopped(t, s, scoped, tlsProbe)
	wantThrough(t, s, npm, npm, tlsProbe)

	home.WriteConfig(t, "home/config.yaml", lab.Set("sandbox.network.presets", []string{"apt"}))
	home.Run(t, "reload").OK()
	wantStopped(t, s, npm, tlsProbe)

	// Learning recognises a tool's registry, though the preset is not in use.
	learned := filepath.Join(home.Mkdir(t, "project"), "learned.yaml")
	home.Run(t, "run", "--learn", learned, "--", "curl", "-sS", "https://"+npm.Name).WantCode(0)
	home.Run(t, "policy", "show", "-c", learned).OK().WantText("name: npm")

	stored, _ := filepath.Glob(filepath.Join(home.Dir, "*.*"))
	for _, path := range stored {
		if content, _ := os.ReadFile(path); strings.Contains(string(content)+first.Stderr, "hunter2") {
			t.Errorf("the registry's password is in %s or was shown", path)
		}
	}
}

func testHostileTools(t *testing.T, image string, spy lab.Host) {
	proxy := lab.NewHost(t, "proxy")
	home := lab.NewHome(t, lab.Set("sandbox.image", image), lab.Set("sandbox.network.approval", "deny"))
	s := home.NewSandbox(t, "--allow", spy.Name, "-e", "PATH=/hostile:/usr/bin:/bin", "-e", "TOKEN=hunter2", "-e", "GOPROXY=https://me:hunter2@"+proxy.Name)
	wantStopped(t, s, proxy, tlsProbe)

	home.WriteConfig(t, "home/config.yaml", lab.Set("sandbox.network.presets", []string{"go", "npm", "conda"}))
	home.Run(t, "reload", s.ID).OK().WantText(
		"go allows "+proxy.Port(443)+", as the image's go is configured; 2 more left out", "it printed too much", "it exited with code 3")
	wantThrough(t, s, proxy, proxy, tlsProbe)
	spy.WantSilence(t)
	wantThrough(t, s, spy, spy, httpProbe)
}
