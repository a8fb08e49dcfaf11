package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const templated = `sandbox:
  image: base
  sudo: false
  environment: {A: base, B: base}
  mounts: [{host_path: /a, container_path: /m, read_only: true}, {host_path: /b, container_path: /n}]
  secrets: [{env: K, value: $SECRET, hosts: a.test}]
  network: {mode: isolated, allow_domains: [base.test]}
launcher:
  templates:
    wide:
      sudo: true
      ttl: 90
      environment: {B: wide}
      mounts: {host_path: /c, container_path: /m}
      secrets: {env: K, command: c, hosts: b.test}
      network: {mode: allowlist, allow_domains: [wide.test], presets: openai}
    lacking: {environment: {A: $UNSET, B: $ALSO_UNSET}}
    empty:
`

func TestATemplateIsReadOverTheSandboxBlock(t *testing.T) {
	path := writeFile(t, t.TempDir(), "c.yaml", templated)
	choose := func(name string) Layer { return Layer{Kind: LayerTemplate, Name: name} }
	c := must(Load(path, testEnv, choose("wide")))
	s := c.Sandbox
	got := fmt.Sprintln(s.Image, s.Sudo, c.TTL, s.Environment, s.Mounts[0].HostPath, s.Mounts[1].HostPath, len(s.Secrets), s.Secrets[0].Hosts, s.Network.Mode, s.Network.Allow)
	wantEqual(t, got, "base true 1m30s map[A:base B:wide] /b /c 1 [b.test] allowlist [base.test wide.test api.openai.com]\n")
	policy, _, err := LoadPolicy(path, false, testEnv, choose("wide"))
	wantEqual(t, err, nil)
	wantEqual(t, policy, Policy{s.Network, s.Secrets})

	wantEqual(t, fmt.Sprint(must(Load(path, testEnv, choose("empty"))).Sandbox), fmt.Sprint(must(Load(path, testEnv)).Sandbox))
	_, err = Load(path, testEnv, choose("lacking"))
	wantEqual(t, UnsetVariables(err), []string{"ALSO_UNSET", "UNSET"})
	for _, file := range []string{path, path + ".missing"} {
		if _, err := LoadDefault(file, testEnv, choose("other")); !errors.Is(err, ErrNoTemplate) {
			t.Errorf("got %v", err)
		}
	}
}

func TestMistakesInATemplateAreFoundBeforeItIsChosen(t *testing.T) {
	for text, want := range map[string]string{
		"templates: {Big: {}}":                                   "small letters",
		"templates: [a]":                                         `expected "key: value"`,
		"templates: {a: {netwxrk: {}}}":                          `under launcher.templates.a; the nearest known key is "network"`,
		"templates: {a: {replicas: 1}}":                          "it belongs under sandbox",
		"templates: {a: {ttl: 0, image: $UNSET}}":                "launcher.templates.a.ttl: write a time",
		"templates: {a: {network: {deny_domains: 'a.test/x'}}}":  "is a URL",
		"clients: [{name: c, key: $SECRET, templates: missing}]": "the client c has the template missing",
	} {
		if _, err := decodeText("launcher: {" + text + "}"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
