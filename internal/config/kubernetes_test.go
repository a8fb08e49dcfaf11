package config

import (
	"encoding/json"
	"strings"
	"testing"

	"sallyport/internal/runtime"
)

func TestPodTemplateIsKeptAsJSON(t *testing.T) {
	c := mustDecode(t, `
shared: &shared {team: red, since: 2026-01-01}
sandbox:
  kubernetes:
    pod_template:
      metadata:
        labels: {<<: *shared, model: $MODEL, quoted: "true", price: $$5}
      spec: {hostNetwork: false, affinity: , containers: [{resources: {limits: {cpu: 0.5, memory: 1Gi}}}], tolerations: []}
`)
	wantEqual(t, c.Sandbox.Kubernetes.Template, `{"metadata":{"labels":{"model":"small","price":"$5","quoted":"true","since":"2026-01-01","team":"red"}},`+
		`"spec":{"affinity":null,"containers":[{"resources":{"limits":{"cpu":0.5,"memory":"1Gi"}}}],"hostNetwork":false,"tolerations":[]}}`)
}

func TestMistakesInPodSettings(t *testing.T) {
	for text, want := range map[string]string{
		"kubernetes: {pod_template: pod.yaml}":                                "c.yaml:1: sandbox.kubernetes.pod_template: write a mapping",
		"kubernetes: {pod_template: {a: " + strings.Repeat("a", 65536) + "}}": "at most 64 KiB",
		"kubernetes: {pod_template: {spec: {a: 1, a: 2}}}":                    "duplicate key",
		"kubernetes: {pod_template: {spec: {a: .nan}}}":                       "not finite",
		"kubernetes: {pod_template: {spec: {a: !!int x}}}":                    "as a tag",
		"kubernetes: {host_users: perhaps}":                                   "use auto, true or false",
		"kubernetes: {workspace: {storage_class: fast}}":                      "needs a size",
		"kubernetes: {workspace: {size: 1g, claim: c}}":                       "choose",
		"kubernetes: {workspace: {size: 1g, sub_path: a}}":                    "name that in claim",
		"kubernetes: {workspace: {claim: Big_One}}":                           "workspace.claim: use up to 253 small letters",
		"kubernetes: {workspace: {claim: c, sub_path: a/../..}}":              `with no "\.\."`,
		"kubernetes: {workspace: {claim: c, sub_path: ..}}":                   `with no "\.\."`,
		"kubernetes: {workspace: {claim: c, sub_path: /a}}":                   "a folder of the claim",
		"kubernetes: {images: [{user: app}]}":                                 "write an image like",
		"mounts: [{volume: c, sub_path: a, container_path: /a}]":              "docker runtime mounts only a whole volume",
		"mounts: [{host_path: /a, sub_path: a, container_path: /a}]":          "only with volume",
		"runtime: kubernetes, mounts: [{volume: A_b, container_path: /a}]":    `"A_b" cannot name one`,

		"runtime: kubernetes, kubernetes: {workspace: {size: 1g}}, mounts: [{volume: c, container_path: /workspace}]": "at /workspace already",
	} {
		_, err := decodeText("sandbox: {" + text + "}")
		wantError(t, err, want)
	}
	for text, want := range map[string]string{
		"kubernetes: {policy_lease: 0}":                    "from 5 to 86400",
		"kubernetes: {namespace: a.b}":                     "up to 63",
		`deerflow_claims: {skills_sub_path: "{user}"}`:     "the only placeholders",
		`deerflow_claims: {data_sub_path: "../deer-flow"}`: `with no "\.\."`,
	} {
		_, err := decodeText("launcher: {" + text + "}")
		wantError(t, err, want)
	}
}

func TestStoredPodSettingsAreChecked(t *testing.T) {
	for stored, want := range map[string]string{
		`"kubernetes": {"template": "[1]"}`:                                       "pod_template",
		`"kubernetes": {"host_users": "auto "}`:                                   "host_users",
		`"kubernetes": {"workspace": {"claim": "c", "sub_path": "../d"}}`:         "sub_path",
		`"kubernetes": {"workspace": {"claim": "c", "size": 1048576}}`:            "choose",
		`"mounts": [{"volume": "c", "sub_path": "../d", "container_path": "/a"}]`: "sub_path is not valid",
	} {
		s := Default().Sandbox
		wantEqual(t, json.Unmarshal([]byte(`{"runtime": "kubernetes", `+stored+`}`), &s), nil)
		wantError(t, s.Validate(), want)
	}
}

func TestOnlyTheUsersFileHasPodSettings(t *testing.T) {
	path := writeFile(t, t.TempDir(), "c.yaml", `
sandbox:
  kubernetes:
    pod_template: {spec: {priorityClassName: low}}
    workspace: {size: 1g}
    images: [{name: a, user: first}, {name: b}]
launcher:
  templates:
    shared:
      kubernetes: {workspace: {claim: team, sub_path: ./red/}, images: {name: a, user: second}}
`)
	wantEqual(t, must(Load(path, testEnv, Layer{Kind: LayerTemplate, Name: "shared"})).Sandbox.Kubernetes, runtime.Pod{
		Template:  `{"spec":{"priorityClassName":"low"}}`,
		Workspace: runtime.PodWorkspace{Claim: "team", SubPath: "red"},
		Images:    []runtime.ImageSettings{{Name: "b"}, {Name: "a", User: "second"}},
	})
	for _, kind := range []LayerKind{LayerProject, LayerRecipe} {
		_, err := Load(path, testEnv, Layer{Kind: kind, Name: "p.yaml", Text: []byte("sandbox: {kubernetes: {host_users: true}}")})
		wantError(t, err, "sandbox.kubernetes: this is a setting of the machine")
	}
	_, _, err := LoadPolicy(path, false, testEnv)
	wantEqual(t, err, nil)
}
