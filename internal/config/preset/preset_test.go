package preset

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
)

func TestParse(t *testing.T) {
	if n, err := Parse(" PyPI "); err != nil || Join(n.Rules()) != "pypi.org, files.pythonhosted.org" {
		t.Errorf("got %v, %v", n.Rules(), err)
	}
	if _, err := Parse("pap"); err == nil || !strings.Contains(err.Error(), "pypi, apt") {
		t.Errorf("the error lists no presets: %v", err)
	}
	for _, n := range Tools() {
		if n.Rules() != nil {
			t.Errorf("%s carries host names", n)
		}
	}
}

// onWeb lists rules as a tool's answer does.
func onWeb(rules []allowlist.Rule) string {
	var names []string
	for _, r := range rules {
		names = append(names, r.String()+":443")
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

func TestRead(t *testing.T) {
	for _, c := range []struct {
		name         Name
		output, want string
		skipped      int
	}{
		{"npm", "; registry = \"https://old.test/\" ; overridden by user\nregistry = \"https://me:***@New.test/a/\"\n" +
			"@acme:registry = \"http://acme.test:4873/\"\nreplace-registry-host = \"https://no.test\"\n", "acme.test:4873, new.test:443", 0},
		{"go", `{"GOPROXY": "https://a.test,b.test/mod|direct", "GOSUMDB": "sum.test"}`, "a.test:443, b.test:443, sum.test:443", 0},
		{"go", `{"GOPROXY": "off", "GOSUMDB": "sum.test+033de0ae+Ac4z/x"}`, "sum.test:443", 0},
		{"go", `{"GOPROXY": "file:///mods", "GOSUMDB": "sum.test+key http://mirror.test/sumdb"}`, "mirror.test:80", 1},
		{"go", `{"GOPROXY": "direct", "GOSUMDB": "off"}`, "", 0},
		{"pip", "global.timeout='5'\n", onWeb(Name("pypi").Rules()), 0},
		{"pip", "global.index-url='https://old.test/'\nglobal.extra-index-url='\\nhttps://b.test/s\\nhttp://me:pw@c.test:81/s'\n" +
			":env:.index-url=\"https://a.test/it's\"\ninstall.find-links='/wheels https://d.test/'\n", "a.test:443, b.test:443, c.test:81, d.test:443", 0},
		{"pip", "global.index-url='https://a.test/'\n:env:.no-index='1'\n", "", 0},
		{"maven", "[DEBUG] Using mirror corp (https://a.test/m2) for central (https://mirrored.test/m2).\n" +
			"[DEBUG] Repositories (dependencies): [corp (https://me:pw@a.test/m2, default, releases), b (https://b.test:8443/, default, releases+snapshots)]\n" +
			"[DEBUG] Repositories (plugins)     : [blocker (http://blocked.test/, default, releases, blocked), c (https://c.test, default, snapshots)]\n",
			"a.test:443, b.test:8443, c.test:443", 0},
		{"conda", `{"channels": ["https://c.test/t/hunter2/main/noarch", "https://c.test/main/linux-64"]}`, "c.test:443", 0},
		{"apt", "https://*.wild.test/ http://10.0.0.1/ http://[::1]/ http://0x7f.1/ http://localhost/ ftp://f.test/ http://a.test:0/ " +
			"http://host.docker.internal:2375/ http://a\x1b[2J.test/ http:///x http://good.test@me:hunter2@real.test/", "real.test:80", 10},
	} {
		got, err := c.name.Read([]byte(c.output))
		if err != nil || Join(got.Rules) != c.want || got.Skipped != c.skipped {
			t.Errorf("%s %q: got %+v, %v; want %s and %d skipped", c.name, c.output, got, err, c.want, c.skipped)
		}
	}
	if _, err := Name("go").Read([]byte("hunter2")); err == nil || strings.Contains(err.Error(), "'h'") {
		t.Errorf("want an error that quotes nothing, got %v", err)
	}
}

func TestReadIsBounded(t *testing.T) {
	var output []byte
	for i := range MaxRules + 5 {
		output = fmt.Appendf(output, "http://h%d.test/\n", i)
	}
	if got, _ := Name("apt").Read(output); len(got.Rules) != MaxRules || got.Skipped != 5 {
		t.Errorf("got %d rules and %d skipped", len(got.Rules), got.Skipped)
	}
}

func TestEnvironmentHoldsNoCredentials(t *testing.T) {
	env := []string{
		"API_KEY=hunter2", "NPM_CONFIG__AUTH=hunter2", "HOME=/home/t/me/", "npm_config_registry=https://me:hunter2@a@npm.test/",
		"GOPROXY=https://a.test,https://hunter2@b.test/x", "CONDA_CHANNELS=https://c.test/t/hunter2/main",
	}
	for name, want := range map[Name]string{
		"npm": "npm_config_registry=https://npm.test/", "go": "GOPROXY=https://a.test,https://b.test/x", "conda": "CONDA_CHANNELS=https://c.test/main",
	} {
		if got := name.Environment(env); !slices.Equal(got, []string{"HOME=/home/t/me/", want}) {
			t.Errorf("%s gets %q", name, got)
		}
	}
}

// These commands only print settings.
func TestRealTools(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		".npmrc":          "registry=https://me:hunter2@npm.test/\n@acme:registry=https://acme.test:8443/\n",
		"apt.conf":        fmt.Sprintf("Dir::Etc %[1]q; Dir::Etc::sourceparts %[1]q; Dir::Cache %[1]q; Dir::State::lists %[1]q;\n", dir),
		"sources.list":    "deb [arch=amd64] http://me:hunter2@one-line.test/debian stable main\n# deb http://off.test/ ./\n",
		"stanzas.sources": "Types: deb\nURIs: https://stanza.test/a\nSuites: ./\n\nEnabled: no\nTypes: deb\nURIs: http://off.test\nSuites: ./\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "APT_CONFIG=" + dir + "/apt.conf", "npm_config_globalconfig=" + os.DevNull,
		"GOPROXY=https://mods.test,direct", "GOSUMDB=sums.test",
	}
	for name, want := range map[Name]string{
		"npm": "acme.test:8443, npm.test:443", "apt": "one-line.test:80, stanza.test:443", "go": "mods.test:443, sums.test:443",
	} {
		t.Run(string(name), func(t *testing.T) {
			args := name.Commands()[0]
			if _, err := exec.LookPath(args[0]); err != nil {
				t.Skipf("%s is not installed", args[0])
			}
			cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
			// Else go would write its counters in dir while the test cleans up.
			cmd.Dir, cmd.Env, cmd.Stderr = "/", append(name.Environment(env), "XDG_CONFIG_HOME="+os.DevNull), t.Output()
			output, err := cmd.Output()
			if err != nil {
				t.Fatal(err)
			}
			if got, err := name.Read(output); err != nil || Join(got.Rules) != want {
				t.Errorf("got %+v, %v; want %s", got, err, want)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add("http://me:pw@a.test:81/x https://*.b.test http://127.1/")
	f.Fuzz(func(t *testing.T, output string) {
		got, _ := Name("apt").Read([]byte(output))
		for _, rule := range got.Rules {
			if again, err := allowlist.ParseRule(rule.String()); err != nil || again != rule || again.Wildcard || again.Port == 0 {
				t.Errorf("%q gave the rule %s (%v)", output, rule, err)
			}
		}
	})
}
