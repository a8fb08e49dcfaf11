package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
)

const projectFile = "/src/app/.sallyport.yaml"

func loadLayered(t *testing.T, user, recipe, project string) (*Config, error) {
	t.Helper()
	return Load(writeFile(t, t.TempDir(), "c.yaml", user), testEnv,
		Layer{LayerRecipe, "recipe", []byte(recipe)}, Layer{LayerProject, projectFile, []byte(project)})
}

func TestLayersAddToListsAndOverrideValues(t *testing.T) {
	c := must(loadLayered(t,
		"sandbox: {image: mine, environment: {A: u, B: u}, network: {allow_domains: [u.test], deny_domains: [d.test]}}",
		"command: [x]\nsandbox: {image: recipes, environment: {B: r, C: r}, mounts: {volume: v, container_path: /m}, network: {allow_domains: [r.test, u.test], presets: [openai]}}",
		"sandbox: {image: projects, environment: {C: p}, mounts: {host_path: data, container_path: /m}, network: {allow_domains: [p.test], host_ports: 81}}"))
	s := c.Sandbox
	got := fmt.Sprintln(s.Image, s.Environment, s.Network.Allow, s.Network.Deny, len(s.Mounts), s.Mounts[0].HostPath, c.Notes)
	if want := "projects map[A:u B:r C:p] [u.test r.test p.test api.openai.com] [d.test] 1 /src/app/data []\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	for _, o := range []struct{ key, entry, want string }{
		{"allow_domains", "u.test", ""}, {"allow_domains", "r.test", "recipe"}, {"allow_domains", "p.test", projectFile}, {"host_ports", "81", projectFile},
	} {
		if l, _ := s.Network.Origins.LayerOf(o.key, o.entry); l.Name != o.want {
			t.Errorf("%s came from %q, want %q", o.entry, l.Name, o.want)
		}
	}
}

func TestALayerCannotUndoWhatTheUserStated(t *testing.T) {
	for _, tc := range [][2]string{
		{"network: {mode: isolated}", "network: {mode: allowlist}"},
		{"network: {mode: allowlist}", "network: {mode: open}"},
		{"network: {approval: deny}", "network: {approval: prompt}"},
		{"network: {limits: {connections: 5}}", "network: {limits: {connections: 50}}"},
		{"isolation: gvisor", "isolation: container"},
		{"resources: {memory: 1g}", "resources: {memory: 2g}"},
		{"exposed_ports: [80]", "exposed_ports: [81]"},
		{"mounts: {host_path: /a, container_path: /m, read_only: true}", "mounts: {host_path: /a, container_path: /m/}"},
		{"mounts: {host_path: /a/b, container_path: /m, read_only: true}", "mounts: {host_path: /a, container_path: /n}"},
		{"mounts: {host_path: /a, container_path: /m, read_only: true}", "mounts: {host_path: /a/b, container_path: /m/b}"},
		{"mounts: {host_path: /a, container_path: /m, hide: .env}", "mounts: {host_path: /a, container_path: /n, read_only: true}"},
		{"mounts: {volume: v, container_path: /m, read_only: true}", "mounts: {volume: v, container_path: /n}"},
		{"runtime: kubernetes, mounts: {volume: v, sub_path: a/b, container_path: /m, read_only: true}", "mounts: {volume: v, sub_path: a, container_path: /n}"},
		{"runtime: kubernetes, mounts: {volume: v, sub_path: a, container_path: /m, read_only: true}", "mounts: {volume: v, sub_path: a/b, container_path: /n}"},
		{"network: {hosted_tools: deny}", "network: {hosted_tools: ask}"},
		{"network: {hosted_tools: ask}", "network: {hosted_tools: allow}"},
		{"sudo: false", "sudo: true"},
		{"secrets: {env: K, value: $SECRET, hosts: a.test}", "secrets: {env: K, value: $UNSET, hosts: b.test}"},
		{`network: {requests: {host: "*.a.test", methods: GET}}`, "network: {requests: {host: x.a.test:443}}"},
	} {
		user := "sandbox: {" + tc[0] + "}"
		c, err := loadLayered(t, user, "", "\nsandbox: {"+tc[1]+"}")
		if err != nil {
			t.Errorf("%s: %v", tc[1], err)
			continue
		}
		if got, want := fmt.Sprint(c.Redacted()), fmt.Sprint(mustDecode(t, user).Redacted()); got != want {
			t.Errorf("%s changed %s", tc[1], tc[0])
		}
		if len(c.Notes) != 1 || !strings.HasPrefix(c.Notes[0], projectFile+":2: ") || !strings.Contains(c.Notes[0], "c.yaml:1 stands") {
			t.Errorf("%s: notes %q", tc[1], c.Notes)
		}
	}
}

func TestALayerMayTighten(t *testing.T) {
	c := must(loadLayered(t, "sandbox: {network: {mode: open, approval: prompt}}", "sandbox: {network: {mode: allowlist}}", "sandbox: {network: {approval: deny}}"))
	if n := c.Sandbox.Network; n.Mode != allowlist.Allowlist || n.Prompt || len(c.Notes) > 0 {
		t.Errorf("mode %s, prompt %t, notes %q", n.Mode, n.Prompt, c.Notes)
	}
}

func TestMistakesInALayerNameItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"launcher: {listen: ':1'}":                                 "configures the daemon",
		"sandbox: {replicas: 1}":                                   "configures the daemon",
		"network: {mode: open}":                                    "only a sandbox block",
		"sandbox: {netwxrk: {}}":                                   "network",
		"sandbox: {network: {upstream_proxy: 'http://p.test'}}":    "setting of the machine",
		"sandbox: {secrets: {env: K, value: hunter2, hosts: a.b}}": "may not spell out",
		"sandbox: {network: {requests: {host: '*.a.test'}}}":       "would widen your own rule for x.a.test",
	} {
		_, err := loadLayered(t, "sandbox: {network: {requests: {host: x.a.test, methods: GET}}}", "", "\n"+text)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, projectFile+":2: ") || !strings.Contains(got, want) || strings.Contains(got, password) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAProjectCanGiveARecipeItsKey(t *testing.T) {
	const recipe = "sandbox: {secrets: {env: K, value: $UNSET, hosts: a.test}}"
	c := must(loadLayered(t, "", recipe, "sandbox: {secrets: {env: K, command: $HOME/key, hosts: a.test}}"))
	if s := c.Sandbox.Secrets; len(s) != 1 || s[0].Command != "$HOME/key" {
		t.Errorf("got %+v", s)
	}
	if _, err := loadLayered(t, "", recipe, ""); !strings.Contains(fmt.Sprint(err), "recipe:1: sandbox.secrets.value: $UNSET is not set") {
		t.Errorf("got %v", err)
	}
}

func TestASecretHasOneSource(t *testing.T) {
	for _, sources := range []string{"value: $SECRET, file: f", "value: x, command: c", "file: f, command: c"} {
		if _, err := decodeText("sandbox: {secrets: {env: K, hosts: a.test, " + sources + "}}"); !strings.Contains(fmt.Sprint(err), "one of value, file and command") {
			t.Errorf("%s: %v", sources, err)
		}
	}
}

func TestLayerRulesNameRealKeys(t *testing.T) {
	var known []string
	for _, k := range walk("", fileKeys(new(Config)), isList) {
		known = append(known, join(k.parent, k.name))
	}
	for _, name := range slices.Concat(machineKeys, freeKeys, slices.Collect(maps.Keys(looseness)), slices.Collect(maps.Keys(admitters))) {
		if !slices.Contains(known, name) {
			t.Errorf("there is no key %s", name)
		}
	}
}

func TestOnlyARecipesAskGivesWayToALooserHostedTools(t *testing.T) {
	const user, recipe = "sandbox: {network: {hosted_tools: allow}}", "sandbox: {network: {hosted_tools: ask}}"
	wantEqual(t, must(loadLayered(t, user, recipe, "")).Sandbox.Network.HostedTools, allowlist.HostedAllow)
	wantEqual(t, must(loadLayered(t, user, "sandbox: {network: {hosted_tools: deny}}", "")).Sandbox.Network.HostedTools, allowlist.HostedDeny)
	wantEqual(t, must(loadLayered(t, recipe, "", "sandbox: {network: {hosted_tools: deny}}")).Sandbox.Network.HostedTools, allowlist.HostedDeny)
}

func TestTheUsersUploadLimitOutranksARecipesButNotAProjectsLowerOne(t *testing.T) {
	const high, low = "sandbox: {network: {upload_limit: 1g}}", "sandbox: {network: {upload_limit: 100m}}"
	limit := func(user, recipe, project string) float64 {
		return uploadLooseness(&must(loadLayered(t, user, recipe, project)).Sandbox)
	}
	wantEqual(t, limit(high, low, ""), 1<<30)
	wantEqual(t, limit(low, high, ""), 100<<20)
	wantEqual(t, limit(high, "", low), 100<<20)
}

func TestAProjectCannotMountWhatTheUserHides(t *testing.T) {
	for path, want := range map[string]int{
		"./.env": 0, "./keys": 0, "./keys/prod/a": 0, "..": 0, "./a/id.pem": 0, "./keys, hide: prod": 1, ".": 1, "./data": 1, "../other": 1,
	} {
		c := must(loadLayered(t, `sandbox: {hide: [.env, keys/prod, "**/*.pem"]}`, "", "sandbox: {mounts: {container_path: /m, host_path: "+path+"}}"))
		if len(c.Sandbox.Mounts) != want || len(c.Notes) != 1-want {
			t.Errorf("%s: mounts %v, notes %q", path, c.Sandbox.Mounts, c.Notes)
		}
	}
}

func TestASecretInPlaceOfARecipesStaysExclusive(t *testing.T) {
	const recipe = "sandbox: {secrets: {env: K, value: $UNSET, hosts: a.test, exclusive: true}}"
	own := func(keys string) string { return "sandbox: {secrets: {env: K, command: c, " + keys + "}}" }
	for _, tc := range []struct {
		user, project string
		exclusive     bool
		notes         int
	}{
		{user: own("hosts: a.test"), exclusive: true},
		{user: own("hosts: a.test, exclusive: false")},
		{user: own("hosts: b.test"), exclusive: true, notes: 1},
		{project: own("hosts: a.test"), exclusive: true},
		{project: own("hosts: a.test, exclusive: false"), exclusive: true},
	} {
		c := must(loadLayered(t, tc.user, recipe, tc.project))
		if s := c.Sandbox.Secrets; len(s) != 1 || s[0].Command != "c" || s[0].Exclusive != tc.exclusive || len(c.Notes) != tc.notes {
			t.Errorf("%s%s: got %+v, notes %q", tc.user, tc.project, s, c.Notes)
		}
	}
}
