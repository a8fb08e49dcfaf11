package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestGitEntries(t *testing.T) {
	c := mustDecode(t, `sandbox: {network: {git: [{repo: "https://Forge.test/acme/app.git", push: Ask}, {repo: "forge.test:8443/acme/*"},
		{repo: forge.test/a, push: [dev, ask]}, {repo: forge.test/b, push: "agent/*"}, {repo: forge.test/c, push: []}]}}`)
	const want = "[forge.test/acme/app push ask forge.test:8443/acme/* push deny forge.test/a push dev,ask forge.test/b push agent/* forge.test/c push deny]"
	var stored Sandbox
	wantEqual(t, json.Unmarshal(must(json.Marshal(c.Sandbox)), &stored), nil)
	wantEqual(t, stored.Validate(), nil)
	for _, s := range []Sandbox{c.Sandbox, stored, mustDecode(t, string(must(json.Marshal(c.Redacted())))).Sandbox} {
		wantEqual(t, fmt.Sprint(s.Network.Git), want)
	}
}

func TestBadGitEntriesAreRefused(t *testing.T) {
	for entry, want := range map[string]string{
		"forge.test/a":       "write an entry like",
		"{push: ask}":        "needs a repo",
		"{repo: forge.test}": "needs a plain path",
		`{repo: "https://me:hunter2@forge.test/a"}`: "has no user",
		`{repo: "git@forge.test:a/b"}`:              "has no user",
		`{repo: "*.forge.test/a"}`:                  "one host",
		"{repo: forge.test/a/../b}":                 "needs a plain path",
		"{repo: forge.test/a, push: allow}":         "write deny, ask, or a list",
		"{repo: forge.test/a, push: [dev, deny]}":   "deny stands alone",
		`{repo: forge.test/a, push: ["!main"]}`:     "not a pattern",
	} {
		if _, err := decodeText("sandbox: {network: {git: [" + entry + "]}}"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestLayersCannotWidenTheUsersForge(t *testing.T) {
	const project = `sandbox: {network: {git: [{repo: forge.test/a, push: ["**"]}, {repo: gist.forge.test/b}, {repo: other.test/c}],
		requests: {host: api.forge.test, methods: POST, paths: "/**"}}}`
	n := must(loadLayered(t, "sandbox: {network: {git: {repo: forge.test/a, push: ask}}}", "", project)).Sandbox.Network
	wantEqual(t, fmt.Sprint(n.Git, n.Requests), "[forge.test/a push ask other.test/c push deny] []")
}
