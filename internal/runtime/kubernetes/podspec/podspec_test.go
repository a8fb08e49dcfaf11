package podspec

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"sallyport/internal/runtime"
)

var options = Options{HomeID: "home1", Home: "/home/me/.sallyport", Namespace: "sandboxes"}

func plainPlan() runtime.Plan {
	return runtime.Plan{
		ID: "web", Instance: "abcdefghij", NamePrefix: "sallyport", Image: "app:1", ProxyImage: "proxy:1", Seccomp: "default",
		Resources: runtime.Resources{Memory: runtime.DefaultMemory, CPUs: runtime.DefaultCPUs, Pids: 1024, Shm: 1 << 30},
		AgentArgs: []string{"--token-sha256", "00"}, SidecarArgs: []string{"sidecar"},
	}
}

func toJSON(t *testing.T, text string) string {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func build(t *testing.T, p runtime.Plan) *corev1.Pod {
	t.Helper()
	made, err := Build(p, options)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

// The golden file is the pod for reviewers to read. UPDATE_GOLDEN=1 writes it again.
func TestPodWithEverySetting(t *testing.T) {
	p := plainPlan()
	p.Unused, p.Environment = true, map[string]string{"TZ": "UTC", "TEXT": "$(TZ) costs $$5"}
	p.Mounts = []runtime.Mount{
		{Volume: "team", SubPath: "red/out", ContainerPath: "/data/out"}, {Volume: "team", SubPath: "red", ContainerPath: "/data", ReadOnly: true},
		{Volume: "models", ContainerPath: "/models", ReadOnly: true},
	}
	p.Pod = runtime.Pod{Workspace: runtime.PodWorkspace{Size: 10 << 30, StorageClass: "fast"}, HostUsers: runtime.HostUsersFalse, Template: toJSON(t, `
metadata:
  labels: {team: red, app.kubernetes.io/part-of: agents, sidecar.istio.io/inject: "false"}
  annotations: {kubernetes.io/description: ann, cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
spec:
  nodeSelector: {kubernetes.io/arch: arm64}
  affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: spot, operator: Exists}]}}]}}
  tolerations: [{key: sandboxes, operator: Exists}]
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
  priorityClassName: low
  schedulerName: packer
  imagePullSecrets: [{name: registry}]
  containers: [{name: sandbox, imagePullPolicy: Always, resources: {requests: {cpu: 250m}, limits: {ephemeral-storage: 5Gi}}}]
  initContainers: [{name: keeper, imagePullPolicy: Never, resources: {limits: {cpu: 1}}}]
`)}
	data, err := yaml.Marshal(map[string]any{"pod": build(t, p), "claim": Claim(p, options)})
	if err != nil {
		t.Fatal(err)
	}
	got := regexp.MustCompile(`sandbox-agent-[a-z0-9]{26}`).ReplaceAll(data, []byte("sandbox-agent-RANDOM"))
	const golden = "testdata/pod.yaml"
	if os.Getenv("UPDATE_GOLDEN") != "" {
		_ = os.WriteFile(golden, got, 0o644)
	}
	if want, err := os.ReadFile(golden); string(got) != string(want) {
		t.Errorf("%s differs (%v) from:\n%s", golden, err, got)
	}
}

func TestAnImageCannotKnowWhereItsAgentIs(t *testing.T) {
	if path := build(t, plainPlan()).Spec.Containers[0].Command[0]; path == build(t, plainPlan()).Spec.Containers[0].Command[0] {
		t.Errorf("two pods have %s", path)
	}
}

func TestArgumentsStayText(t *testing.T) {
	p := plainPlan()
	p.AgentArgs, p.SidecarArgs = []string{"$(HOME)$"}, []string{"$(HOME)$"}
	spec := build(t, p).Spec
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if !slices.Contains(c.Command, "$$(HOME)$$") {
			t.Errorf("%s has %q", c.Name, c.Command)
		}
	}
}

func TestEveryIDGivesValidNames(t *testing.T) {
	for _, id := range []string{"a", "Thread_1", "a_", "a-", strings.Repeat("a", 62) + "_"} {
		p := plainPlan()
		p.ID, p.NamePrefix = id, "My.Team_"+strings.Repeat("x", 240)
		made := build(t, p)
		wrong := slices.Concat(validation.IsDNS1123Subdomain(made.Name), validation.IsDNS1123Label(made.Spec.Hostname), validation.IsValidLabelValue(made.Labels[LabelID]))
		if got := Describe(made.ObjectMeta); len(wrong) > 0 || got != (runtime.Instance{ID: id, Image: p.Image, Home: options.Home}) {
			t.Errorf("%s: %v, %+v", id, wrong, got)
		}
	}
}

func TestLimitsAndRequests(t *testing.T) {
	for _, c := range []struct {
		memory               int64
		template, want, note string
	}{
		{runtime.DefaultMemory, "{}", "64Mi of 4Gi", ""},
		{6 << 20, "{}", "6Mi of 6Mi", ""},
		{runtime.DefaultMemory, "{limits: {memory: 8Gi}}", "64Mi of 8Gi", ""},
		{runtime.DefaultMemory, "{limits: {memory: 1Gi}}", "64Mi of 1Gi", ""},
		{512 << 20, "{limits: {memory: 8Gi}, requests: {memory: 1Gi}}", "512Mi of 512Mi", ""},
		{16 << 30, "{limits: {memory: 8Gi}}", "64Mi of 8Gi", "to 8Gi, and not the 16Gi"},
		{runtime.DefaultMemory, "{requests: {memory: 8Gi}}", "4Gi of 4Gi", "requests 8Gi of memory, but the limit is 4Gi"},
	} {
		p := plainPlan()
		p.Resources.Memory, p.Pod.Template = c.memory, toJSON(t, "spec: {containers: [{name: sandbox, resources: "+c.template+"}]}")
		r, notes := build(t, p).Spec.Containers[0].Resources, strings.Join(Notes(p), "\n")
		if got := fmt.Sprintf("%s of %s", r.Requests.Memory(), r.Limits.Memory()); got != c.want || (notes == "") != (c.note == "") || !strings.Contains(notes, c.note) {
			t.Errorf("%+v: got %s, and the notes %q", c, got, notes)
		}
	}
}

func TestUserNamespaceIsGivenUpOnlyIfOptional(t *testing.T) {
	for _, c := range []struct {
		hostUsers       string
		lacking, wanted bool
	}{{"", false, true}, {"", true, false}, {runtime.HostUsersFalse, true, true}, {runtime.HostUsersTrue, false, false}} {
		p := plainPlan()
		p.Pod.HostUsers = c.hostUsers
		made, err := Build(p, Options{NoUserNamespaces: c.lacking})
		if err != nil || (made.Spec.HostUsers != nil && !*made.Spec.HostUsers) != c.wanted {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestMessagesAboutUserNamespaces(t *testing.T) {
	for message, want := range map[string]bool{
		"Failed to create pod sandbox: can't set `spec.hostUsers: false`, runtime does not support user namespaces":  true,
		`snapshotter "overlayfs" doesn't support idmap mounts on this host`:                                          true,
		"failed to start noop process for unshare: fork/exec /proc/self/exe: no space left on device":                true,
		"failed to set MOUNT_ATTR_IDMAP on /var/lib/kubelet/pods/1/volumes/kubernetes.io~nfs/data: invalid argument": true,
		`Failed to pull image "user-namespaces:1": not found`:                                                        false,
		"admission webhook denied the request: hostUsers must be false":                                              false,
	} {
		if LacksUserNamespaces(message) != want {
			t.Errorf("%s: want %t", message, want)
		}
	}
}

func TestWhereTheWorkspaceIs(t *testing.T) {
	for name, c := range map[string]struct {
		workspace  runtime.PodWorkspace
		mountAt    string
		kept, made bool
	}{
		"in the container": {mountAt: "/workspace/cache"},
		"a new claim":      {runtime.PodWorkspace{Size: 1 << 20}, "/data", true, true},
		"an old claim":     {runtime.PodWorkspace{Claim: "team"}, "/data", true, false},
		"a mount":          {mountAt: "/workspace", kept: true},
	} {
		p := plainPlan()
		p.Pod.Workspace, p.Mounts = c.workspace, []runtime.Mount{{Volume: "other", ContainerPath: c.mountAt}}
		if claim := Claim(p, options); KeepsWorkspace(p) != c.kept || (claim != nil) != c.made || c.made && claim.Spec.StorageClassName != nil {
			t.Errorf("%s: kept %t, on %v", name, KeepsWorkspace(p), claim)
		}
	}
}

func TestPlansThatNoPodCanHold(t *testing.T) {
	mounting := func(m runtime.Mount) func(*runtime.Plan) {
		return func(p *runtime.Plan) { p.Mounts, p.Pod.Workspace.Claim = []runtime.Mount{m}, "team" }
	}
	for want, edit := range map[string]func(*runtime.Plan){
		"only claims":              mounting(runtime.Mount{HostPath: "/", ContainerPath: "/host"}),
		"of other sandboxes":       mounting(runtime.Mount{Volume: ClaimName("other"), ContainerPath: "/theirs"}),
		"not a folder":             mounting(runtime.Mount{Volume: "team", SubPath: "a/../../b", ContainerPath: "/data"}),
		"a file of its own":        mounting(runtime.Mount{Volume: "team", ContainerPath: "/etc/resolv.conf"}),
		"has the same path":        mounting(runtime.Mount{Volume: "team", ContainerPath: "/workspace"}),
		"no gVisor":                func(p *runtime.Plan) { p.GVisor = true },
		"seccomp profile":          func(p *runtime.Plan) { p.Seccomp = "/profile.json" },
		`"hostPID" is not allowed`: func(p *runtime.Plan) { p.Pod.Template = `{"spec": {"hostPID": true}}` },
	} {
		p := plainPlan()
		edit(&p)
		_, err := Build(p, options)
		wantError(t, "Build", err, want)
	}
}
