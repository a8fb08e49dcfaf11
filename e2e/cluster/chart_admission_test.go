//go:build linux

package cluster_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/podspec"
	"sallyport/internal/version"
)

// podChanges are laid over a sandbox's pod. Each group names words from the message that must refuse it.
// A change is YAML for the pod, or for the part whose name comes before "=".
var podChanges = map[string][]string{
	"": { // admitted
		`spec={}`, `spec={hostUsers: false}`, `spec={tolerations: [{operator: Exists}]}`, `metadata={annotations: {team.test/owner: me}}`,
		`keeper={image: "` + version.ProxyRepository + `:older"}`,
	},
	"one init container": {
		`spec={containers+: [{name: injected, image: mesh}]}`, `spec={initContainers+: [{name: injected, image: mesh}]}`,
		`spec={initContainers+: [{name: injected, image: mesh, restartPolicy: Always}]}`, `spec={initContainers: null}`,
		`keeper={restartPolicy: null, lifecycle: null}`, `sandbox={name: other}`,
	},
	"no service account token": {`spec={automountServiceAccountToken: true}`, `spec={automountServiceAccountToken: null}`},
	"shares no namespace": {
		`spec={hostNetwork: true, securityContext: {sysctls: null}}`, `spec={hostPID: true}`, `spec={hostIPC: true}`, `spec={shareProcessNamespace: true}`,
	},
	"no volumes but": {
		`spec={volumes+: [{name: v, hostPath: {path: /}}]}`, `spec={volumes+: [{name: v, secret: {secretName: s}}]}`,
		`spec={volumes+: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]}`, `spec={volumes+: [{name: v, csi: {driver: d.test}}]}`,
	},
	"no block device": {
		`sandbox={volumeDevices: [{name: spare, devicePath: /dev/x}]}`,
		`sandbox={volumeMounts+: [{name: spare, mountPath: /x, mountPropagation: HostToContainer}]}`,
	},
	"no host port": {`sandbox={ports: [{containerPort: 80, hostPort: 80}]}`, `keeper={ports: [{containerPort: 80, hostPort: 80}]}`},
	"no probe": {
		`sandbox={livenessProbe: {httpGet: {host: node.test, port: 80}}}`, `sandbox={readinessProbe: {tcpSocket: {host: node.test, port: 80}}}`,
		`keeper={startupProbe: {exec: {command: [/sandbox-agent]}}}`,
	},
	"no lifecycle hook":            {`sandbox={lifecycle: {preStop: {httpGet: {host: node.test, port: 80}}}}`},
	"leaves its node":              {`spec={nodeName: node1}`, `spec={priorityClassName: system-node-critical}`},
	"no sysctl":                    {`spec={securityContext: {sysctls+: [{name: kernel.msgmax, value: "1"}]}}`},
	"not privileged":               {`keeper={securityContext: {privileged: true, allowPrivilegeEscalation: null}}`, `sandbox={securityContext: {allowPrivilegeEscalation: true}}`, `sandbox={securityContext: null}`},
	"drops ALL":                    {`sandbox={securityContext: {capabilities: null}}`, `keeper={securityContext: {capabilities: {drop: [NET_RAW]}}}`},
	"sandbox adds no capabilities": {`sandbox={securityContext: {capabilities: {add+: [NET_ADMIN]}}}`, `sandbox={securityContext: {capabilities: {add: [ALL]}}}`},
	"seccomp profile": {
		`spec={securityContext: {seccompProfile: null}}`, `spec={securityContext: {seccompProfile: {type: Unconfined}}}`,
		`keeper={securityContext: {seccompProfile: {type: Unconfined}}}`, `sandbox={securityContext: {seccompProfile: {type: Localhost, localhostProfile: p}}}`,
	},
	"AppArmor": {`spec={securityContext: {appArmorProfile: {type: Unconfined}}}`, `keeper={securityContext: {appArmorProfile: {type: Unconfined}}}`},
	"SELinux": {
		`spec={securityContext: {seLinuxOptions: {type: spc_t}}}`, `sandbox={securityContext: {seLinuxOptions: {user: u}}}`,
		`keeper={securityContext: {seLinuxOptions: {role: r}}}`,
	},
	"/proc masked": {
		`spec={hostUsers: false};sandbox={securityContext: {procMount: Unmasked}}`, `spec={os: null, securityContext: {windowsOptions: {runAsUserName: u}}}`,
	},
	"claims no device": {`spec={resourceClaims: [{name: nic, resourceClaimName: nic}]}`},
	"no variable from": {`sandbox={envFrom: [{secretRef: {name: s}}]}`, `sandbox={env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]}`},
	"private volume":   {`sandbox={volumeMounts+: [{name: ` + pod.KeeperVolume + `, mountPath: /x, readOnly: true}]}`},
	"agent read-only": {
		`sandbox={volumeMounts+: [{name: ` + pod.AgentVolume + `, mountPath: /x}]}`,
		`sandbox={volumeMounts+: [{name: ` + pod.AgentVolume + `, mountPath: /x, subPath: ` + pod.AgentFile + `}]}`,
	},
	"keeper's image": {
		`keeper={image: other}`, `keeper={image: "` + version.ProxyRepository + `-other:1"}`, `keeper={image: "` + version.ProxyRepository + `/other"}`,
		`keeper={image: "other.test/` + version.ProxyRepository + `"}`,
		`keeper={image: "` + version.ProxyRepository + `@sha256:` + strings.Repeat("0", 64) + `"}`,
	},
	"runs /egress-proxy pod-keeper": {`keeper={command: [/sandbox-agent, pod-keeper]}`, `keeper={command: [/egress-proxy], args: [serve]}`, `keeper={command: null}`},
	"one hook": {
		`keeper={lifecycle: null}`, `keeper={lifecycle: {postStart: {exec: {command: [/sandbox-agent]}}}}`,
		`keeper={lifecycle: {postStart: {exec: null, httpGet: {host: node.test, port: 80}}}}`, `keeper={lifecycle: {preStop: {exec: {command: [/sandbox-agent]}}}}`,
	},
	"keeper adds no capabilities": {`keeper={securityContext: {capabilities: {add+: [SYS_MODULE]}}}`},
	"read-only root": {
		`keeper={securityContext: {readOnlyRootFilesystem: false}}`, `keeper={env: [{name: A, value: b}]}`, `keeper={stdin: true}`,
		`keeper={workingDir: /shared}`, `keeper={terminationMessagePath: /egress-proxy}`,
	},
	"only its two emptyDirs": {
		`keeper={volumeMounts+: [{name: spare, mountPath: /egress-proxy, subPath: mine}]}`,
		`keeper={volumeMounts+: [{name: ` + pod.AgentVolume + `, mountPath: /etc}]}`,
		`keeper={volumeMounts: [{name: ` + pod.AgentVolume + `, mountPath: /shared, subPath: x}]}`,
		`spec={volumes: [{name: ` + pod.AgentVolume + `, persistentVolumeClaim: {claimName: c}}]};sandbox={volumeMounts: null};keeper={volumeMounts: [{name: ` + pod.AgentVolume + `, mountPath: /shared}]}`,
	},
	"no second interface":     {`metadata={annotations: {k8s.v1.cni.cncf.io/networks: other}}`, `metadata={annotations: {v1.multus-cni.io/default-network: other}}`},
	"default service account": {`spec={serviceAccountName: other}`},
	"no runtime class":        {`spec={runtimeClassName: chart-trial}`},
	"no address, route or cloud role": {
		`metadata={annotations: {cni.projectcalico.org/ipAddrs: x}}`, `metadata={annotations: {ovn.kubernetes.io/logical_switch: x}}`,
		`metadata={annotations: {iam.amazonaws.com/role: x}}`,
	},
	"no orders": {
		`metadata={annotations: {io.kubernetes.cri-o.Devices: /dev/x}}`, `metadata={annotations: {cdi.k8s.io/x: v.test/c=d}}`,
		`metadata={annotations: {devices.nri.io/container.sandbox: x}}`,
	},
}

// overlay is a JSON merge patch in which a key that ends in "+" adds to a list.
func overlay(onto, change map[string]any) {
	for key, value := range change {
		inner, isMap := value.(map[string]any)
		old, wasMap := onto[key].(map[string]any)
		if name, adds := strings.CutSuffix(key, "+"); adds {
			onto[name] = append(onto[name].([]any), value.([]any)...)
		} else if isMap && wasMap {
			overlay(old, inner)
		} else {
			onto[key] = value
		}
	}
}

// changedPod returns a pod that the launcher would make, with a claim that no container mounts, and with changes.
func changedPod(t *testing.T, changes string) map[string]any {
	built, err := podspec.Build(runtime.Plan{ID: "trial", Instance: "trial", NamePrefix: "sallyport", Image: lab.Image(t)}, podspec.Options{HomeID: "home", NoUserNamespaces: true})
	lab.Check(t, err)
	built.Spec.Volumes = append(built.Spec.Volumes, corev1.Volume{Name: "spare", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "spare"},
	}})
	text, err := json.Marshal(built)
	lab.Check(t, err)
	var whole map[string]any
	lab.Check(t, json.Unmarshal(text, &whole))
	spec := whole["spec"].(map[string]any)
	parts := map[string]any{"metadata": whole["metadata"], "spec": spec, "keeper": spec["initContainers"].([]any)[0], "sandbox": spec["containers"].([]any)[0]}
	for change := range strings.SplitSeq(changes, ";") {
		part, text, _ := strings.Cut(change, "=")
		overlay(parts[part].(map[string]any), parseYAML(t, text))
	}
	return whole
}

func parseYAML(t *testing.T, text string) (parsed map[string]any) {
	t.Helper()
	lab.Check(t, yaml.Unmarshal([]byte(text), &parsed))
	return parsed
}

// admissionTrial makes dry runs in the sandboxes' namespace as one user.
type admissionTrial struct {
	t        *testing.T
	client   *http.Client
	url      string
	refusals *[]string
}

func newAdmissionTrial(t *testing.T, r chartRelease, user string, refusals *[]string) admissionTrial {
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig(t))
	lab.Check(t, err)
	config.Impersonate.UserName = user
	client, err := rest.HTTPClientFor(config)
	lab.Check(t, err)
	return admissionTrial{t, client, config.Host + "/api/v1/namespaces/" + r.sandboxes + "/", refusals}
}

// want checks that a policy refuses a request with words in its message, or if there are none that it is admitted.
func (a admissionTrial) want(words, what, method, path string, body any) {
	a.t.Helper()
	text, err := json.Marshal(body)
	lab.Check(a.t, err)
	request, err := http.NewRequest(method, a.url+path+"?dryRun=All", bytes.NewReader(text))
	lab.Check(a.t, err)
	request.Header.Set("Content-Type", map[string]string{http.MethodPost: "application/json", http.MethodPatch: "application/strategic-merge-patch+json"}[method])
	reply, err := a.client.Do(request)
	lab.Check(a.t, err)
	defer reply.Body.Close()
	text, err = io.ReadAll(reply.Body)
	lab.Check(a.t, err)
	var status struct{ Message string }
	lab.Check(a.t, json.Unmarshal(text, &status))
	_, refusal, _ := strings.Cut(status.Message, "denied request: ")
	if (reply.StatusCode < 300) != (words == "") || !strings.Contains(refusal, words) {
		a.t.Errorf("%s: got %d %q, want %q", what, reply.StatusCode, status.Message, words)
	}
	*a.refusals = append(*a.refusals, refusal)
}

// addWhatPodsMayName makes what the API server would otherwise miss before any policy is asked.
func addWhatPodsMayName(t *testing.T, r chartRelease) {
	cluster.Apply(t, `{"apiVersion": "v1", "kind": "List", "items": [
		{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "other"}},
		{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "chart-trial"}, "handler": "other"}]}`, "-n", r.sandboxes).OK()
}

// checkChartAdmission needs the name of a running sandbox's pod.
func checkChartAdmission(t *testing.T, r chartRelease, running string) {
	addWhatPodsMayName(t, r)
	var refusals []string
	launcher, admin := newAdmissionTrial(t, r, r.user(), &refusals), newAdmissionTrial(t, r, "", &refusals)
	for words, changes := range podChanges {
		for _, change := range changes {
			launcher.want(words, change, http.MethodPost, "pods", changedPod(t, change))
		}
	}

	for change, words := range map[string]string{
		`{metadata: {labels: {a: b}, annotations: {a: b}}}`:               "",
		`{spec: {initContainers: [{name: keeper, image: other}]}}`:        "keeps its images",
		`{spec: {containers: [{name: sandbox, image: other}]}}`:           "keeps its images",
		`{metadata: {annotations: {k8s.v1.cni.cncf.io/networks: other}}}`: "no second interface",
	} {
		launcher.want(words, change, http.MethodPatch, "pods/"+running, parseYAML(t, change))
	}
	pluginsNote := parseYAML(t, `{metadata: {annotations: {cni.projectcalico.org/podIP: x}}}`)
	launcher.want("no address", "another pod's address", http.MethodPatch, "pods/"+running, pluginsNote)
	admin.want("", "a plugin's note", http.MethodPatch, "pods/"+running, pluginsNote)
	admin.want("no ephemeral container", "debugging", http.MethodPatch, "pods/"+running+"/ephemeralcontainers",
		parseYAML(t, `{spec: {ephemeralContainers: [{name: debug, image: other}]}}`))

	for change, words := range map[string]string{
		`{}`: "", `{volumeName: other}`: "picks no volume", `{selector: {matchLabels: {a: b}}}`: "picks no volume",
		`{dataSource: {kind: PersistentVolumeClaim, name: other}}`: "picks no volume",
	} {
		claim := parseYAML(t, `{metadata: {name: trial}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		overlay(claim["spec"].(map[string]any), parseYAML(t, change))
		launcher.want(words, change, http.MethodPost, "persistentvolumeclaims", claim)
		admin.want("", change, http.MethodPost, "persistentvolumeclaims", claim)
	}
	cluster.Apply(t, `{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "unbound"},
		"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`, "-n", r.sandboxes).OK()
	launcher.want("picks no volume", "binding later", http.MethodPatch, "persistentvolumeclaims/unbound", parseYAML(t, `{spec: {volumeName: other}}`))
	cluster.Kubectl(t, "-n", r.sandboxes, "delete", "persistentvolumeclaim/unbound", "--wait=false").OK()

	exec := []string{"-n", r.sandboxes, "--as", r.user(), "exec", running, "-c"}
	cluster.Kubectl(t, append(exec, pod.SandboxContainer, "--", "true")...).OK()
	for _, program := range []string{pod.AgentProgram, pod.ProxyProgram} {
		refused := cluster.Kubectl(t, append(exec, pod.KeeperContainer, "--", program, "--help")...).WantFailure().WantText("no command but")
		refusals = append(refusals, refused.Stderr)
	}

	files, err := filepath.Glob(filepath.Join(chartDir(t), "admission", "*.yaml"))
	if len(files) == 0 {
		t.Fatalf("found no policies: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		lab.Check(t, err)
		var policy struct{ Validations []struct{ Message string } }
		lab.Check(t, yaml.Unmarshal(text, &policy))
		for _, rule := range policy.Validations {
			if !slices.ContainsFunc(refusals, func(refusal string) bool { return strings.Contains(refusal, rule.Message) }) {
				t.Errorf("nothing has tried the rule %q", rule.Message)
			}
		}
	}

	for _, place := range []string{r.namespace, "kube-system"} {
		if rights := cluster.Kubectl(t, "auth", "can-i", "--list", "-n", place, "--as", r.user()).OK().Stdout; strings.Contains(rights, "pods") || strings.Contains(rights, "secrets") {
			t.Errorf("in %s the launcher may:\n%s", place, rights)
		}
	}
}
