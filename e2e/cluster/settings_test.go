//go:build linux

package cluster_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
	"sallyport/internal/agentproto"
	"sallyport/internal/image"
)

func TestPodHasItsSettings(t *testing.T) {
	t.Parallel()
	node := cluster.Nodes[1]
	h := cluster.NewHome(t, cluster.OnNode(node), lab.Unset("sandbox.kubernetes.host_users"),
		lab.Set("sandbox.kubernetes.pod_template.metadata.labels.team", "red"),
		lab.Set("sandbox.kubernetes.pod_template.spec.containers", []any{map[string]any{"name": "sandbox", "resources": map[string]any{"requests": map[string]any{"memory": "100Mi"}}}}),
		lab.Set("sandbox.kubernetes.workspace.size", "16m"),
		lab.Set("sandbox.kubernetes.images", []any{map[string]any{"name": lab.Image(t), "command": []string{"sleep", "infinity"}, "user": "nobody"}}),
		lab.Set("sandbox.resources", map[string]any{"memory": "300m", "shm": "100m"}),
		lab.Set("sandbox.environment.A", "a"), lab.Set("sandbox.environment.TEXT", "is $(A) $$(A) $$ $"),
	)
	s := lab.Sandbox{Home: h, ID: strings.TrimSpace(h.Run(t, "run", "-d").OK().Stdout)}

	s.Sh(t, `id -un; echo "$TEXT"; df --output=size -m /dev/shm | tail -1 | xargs; ls -A /workspace; touch /workspace/mine /dev/shm/mine &&
		python3 -c 'import socket; socket.create_server(("127.0.0.1", 80))'`).OK().WantStdout("nobody\nis $(A) $$(A) $$ $\n100\n")
	pod := cluster.Pod(t, s)
	if r := pod.Spec.Containers[0].Resources; pod.Node() != node || pod.Labels["team"] != "red" || r.Requests.Memory().String() != "100Mi" || r.Limits.Memory().String() != "300Mi" {
		t.Errorf("the pod is on %s, with the labels %v and %v", pod.Node(), pod.Labels, r)
	}
	if mapped := !strings.Contains(s.Sh(t, "cat /proc/self/uid_map").OK().Stdout, "4294967295"); mapped != cluster.HasUserNamespaces() {
		t.Errorf("the sandbox has a user namespace: %t, unlike what its node offers", mapped)
	}
}

func TestADemandedUserNamespaceIsNeverGivenUp(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t, lab.Set("sandbox.kubernetes.host_users", false))
	r := h.Run(t, "run", "--", "cat", "/proc/self/uid_map")
	if cluster.HasUserNamespaces() {
		r.OK().WantText(" 65536\n")
	} else {
		r.WantFailure().WantStdout("").WantText("user namespace", "host_users")
	}
	h.WantNothingLeft(t)
}

func TestATemplateCannotOpenTheWall(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t)
	file := h.WriteConfig(t, "wide.yaml", lab.Set("sandbox.kubernetes.pod_template.spec.hostNetwork", true))
	h.Run(t, "run", "-c", file, "--", "true").WantFailure().WantText(`pod_template.spec: "hostNetwork" is not allowed`)
	h.WantNothingLeft(t)
}

func TestTheNodeTellsTheUserOfAnUnlistedImage(t *testing.T) {
	t.Parallel()
	const script = `echo >/workspace/mine && while read -r name id rest; do case $name in [UG]id:) echo "$id"; esac; done </proc/self/status`
	// The launcher cannot read this registry. The nodes can, with the secret of the pod's service account.
	const password = "the-password-of-the-nodes"
	registry := cluster.ServeOnLoopbacks(t, shellRegistry(t, password, ocispec.ImageConfig{Env: []string{"PATH=/bin"}, User: "1234:5678"}))
	for uid, name := range map[string]string{"0": lab.Image(t), "1234": registry + "/team/unlisted:1"} {
		h := cluster.NewHome(t, lab.Unset("sandbox.kubernetes.images"), lab.Set("sandbox.image", name), lab.Set("sandbox.kubernetes.workspace.size", "16m"))
		cluster.Kubectl(t, "-n", cluster.Namespace(h), "create", "secret", "docker-registry", "nodes",
			"--docker-server", registry, "--docker-username", "me", "--docker-password", password).OK()
		cluster.Kubectl(t, "-n", cluster.Namespace(h), "patch", "serviceaccount", "default", "-p", `{"imagePullSecrets": [{"name": "nodes"}]}`).OK()
		// A kubelet drops the group of USER.
		h.Run(t, "run", "--", "sh", "-c", script).OK().WantStdout(uid + "\n0\n").WantText("cannot learn the entrypoint")
	}
}

func TestImageSettingsComeFromAPrivateRegistry(t *testing.T) {
	t.Parallel()
	const password = "the-password-of-the-registry"
	registry := cluster.ServeOnLoopbacks(t, shellRegistry(t, password, ocispec.ImageConfig{
		// None of these may keep the agent from starting, or replace it.
		Env:     []string{"PATH=/bin", "LD_PRELOAD=/bin/sh", "GOMAXPROCS=1"},
		Volumes: map[string]struct{}{"/etc": {}, "/workspace": {}, agentproto.AgentDir: {}},
		User:    "1234:5678", WorkingDir: "/bin", Entrypoint: []string{"/bin/sh", "-c"},
		Cmd: []string{`while read -r name id rest; do case $name in [UG]id:) echo "$id in $PWD"; esac; done </proc/self/status`},
	}))
	h := cluster.NewHome(t, lab.Set("sandbox.image", registry+"/team/app:1"),
		lab.Set("sandbox.kubernetes.pod_template.spec.imagePullSecrets", []any{map[string]any{"name": "login"}}))
	cluster.Kubectl(t, "-n", cluster.Namespace(h), "create", "secret", "docker-registry", "login",
		"--docker-server", registry, "--docker-username", "me", "--docker-password", password).OK()

	h.Run(t, "run").OK().WantStdout("1234 in /bin\n5678 in /bin\n")
}

// shellRegistry has one image, under every tag, which holds this machine's sh.
func shellRegistry(t *testing.T, password string, config ocispec.ImageConfig) http.Handler {
	libraries, err := lab.Output("ldd", "/bin/sh")
	lab.Check(t, err)
	var files []image.Entry
	for _, name := range append(regexp.MustCompile(`/\S+`).FindAllString(libraries, -1), "/bin/sh") {
		data, err := os.ReadFile(name)
		lab.Check(t, err)
		files = append(files, image.File(name[1:], 0o755, data))
	}
	layer, err := image.Tar(files...)
	lab.Check(t, err)

	content, types := map[string][]byte{}, map[string]string{}
	add := func(mediaType string, value any) ocispec.Descriptor {
		data, isBytes := value.([]byte)
		if !isBytes {
			data, err = json.Marshal(value)
			lab.Check(t, err)
		}
		id := digest.FromBytes(data)
		content[id.String()], types[id.String()] = data, mediaType
		return ocispec.Descriptor{MediaType: mediaType, Digest: id, Size: int64(len(data))}
	}
	platform := ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}
	manifest := add(ocispec.MediaTypeImageManifest, map[string]any{
		"schemaVersion": 2, "layers": []any{add(ocispec.MediaTypeImageLayer, layer)},
		"config": add(ocispec.MediaTypeImageConfig, ocispec.Image{
			Platform: platform, Config: config, RootFS: ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}},
		}),
	})
	manifest.Platform = &platform
	index := add(ocispec.MediaTypeImageIndex, map[string]any{"schemaVersion": 2, "manifests": []any{manifest}})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := path.Base(r.URL.Path)
		if content[id] == nil {
			id = index.Digest.String()
		}
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf("Basic realm=%q", r.Host))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", types[id])
		w.Header().Set("Docker-Content-Digest", id)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content[id]))
	})
}
