package config

import (
	"testing"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
)

func TestProcessRuntimeRefusesWhatItCannotDo(t *testing.T) {
	for setting, want := range map[string]string{
		"profile: aio": "sandbox.profile: .*AIO",
		"mounts: [{volume: cache, container_path: /c}]": "sandbox.mounts: .*named volumes",
		"seccomp: unconfined":                           "sandbox.seccomp: ",
		"setup: [make]":                                 "sandbox.setup: .*no image",
		"sudo: true":                                    "sandbox.sudo: .*no root",
		"network: {uplink: mine}":                       "sandbox.network.uplink: ",
		"network: {proxy_image: mine}":                  "sandbox.network.proxy_image: ",
	} {
		_, err := decodeText("sandbox: {runtime: process, " + setting + "}")
		wantError(t, err, "^c.yaml: "+want)

		c := mustDecode(t, "sandbox: {"+setting+"}")
		wantError(t, Flags{Runtime: "process"}.Apply(c, "/", testEnv), want)
		c.Sandbox.Runtime = catalog.Process
		wantError(t, c.Sandbox.Validate(), want)
	}
}

func TestKubernetesRuntimeRefusesWhatAPodCannotDo(t *testing.T) {
	for setting, want := range map[string]string{
		"mounts: [{volume: c, container_path: /c}, {host_path: /tmp, container_path: /t}]": "sandbox.mounts: .*cannot mount this machine's",
		"seccomp: /etc/profile.json": "sandbox.seccomp: .*unconfined",
		"resources: {pids: 50}":      "sandbox.resources.pids: .*podPidsLimit",
		"setup: [make]":              "sandbox.setup: .*image",
		"isolation: gvisor":          "sandbox.isolation: .*gVisor",
		"network: {uplink: mine}":    "sandbox.network.uplink: ",
	} {
		_, err := decodeText("sandbox: {runtime: kubernetes, " + setting + "}")
		wantError(t, err, "^c.yaml: "+want)

		c := mustDecode(t, "sandbox: {"+setting+"}")
		wantError(t, Flags{Runtime: "kubernetes"}.Apply(c, "/", testEnv), want)
		c.Sandbox.Runtime = catalog.Kubernetes
		wantError(t, c.Sandbox.Validate(), want)
	}
	c := mustDecode(t, "sandbox: {runtime: kubernetes, profile: aio, sudo: true, seccomp: unconfined, mounts: [{volume: c, container_path: /c}], network: {host_ports: [80]}}")
	wantEqual(t, c.Sandbox.Validate(), nil)
}

func TestRuntimeFlag(t *testing.T) {
	c := mustDecode(t, "sandbox: {runtime: process, resources: {memory: 1g, cpus: 1, pids: 50, shm: 8m}}")
	wantError(t, Flags{Image: "debian"}.Apply(c, "/", testEnv), "^--image: .*no image")
	wantError(t, Flags{Volumes: []string{"cache:/c"}}.Apply(c, "/", testEnv), "named volumes")
	wantError(t, Flags{Runtime: "podman"}.Apply(c, "/", testEnv), "^--runtime: ")
	wantEqual(t, c.Sandbox.RuntimeName(), catalog.Process)

	wantEqual(t, Flags{Runtime: "docker", Image: "debian"}.Apply(c, "/", testEnv), nil)
	wantEqual(t, c.Sandbox.RuntimeName(), catalog.Docker)
}

func TestAllowHostBashOnlyPointsAtTheProcessRuntime(t *testing.T) {
	c := mustDecode(t, "sandbox: {allow_host_bash: true}")
	wantEqual(t, c.Sandbox, Default().Sandbox)
	wantEqual(t, c.Notes, []string{`c.yaml:1: these DeerFlow settings have no effect here: allow_host_bash; to run this machine's own programs, inside walls, set "runtime: process"`})
}

// A feature that no key needs would be lacked in vain: nothing would be refused.
func TestEveryLackedFeatureBelongsToAKey(t *testing.T) {
	needed := map[runtime.Feature]bool{}
	for _, k := range walk("sandbox", sandboxKeys(new(Sandbox)), isList) {
		for _, w := range k.wants {
			needed[w.feature] = true
		}
	}
	for _, name := range catalog.Names() {
		for feature := range catalog.Capabilities(name).Lacks {
			if feature == "" || !needed[feature] {
				t.Errorf("the %s runtime lacks %q, which no key needs", name, feature)
			}
		}
		wantEqual(t, mustDecode(t, "sandbox: {runtime: "+name+", profile: plain}").Sandbox.RuntimeName(), name)
	}
}
