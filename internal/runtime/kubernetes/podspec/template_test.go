package podspec

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This covers the fields that later versions of the API will add, too.
func TestTemplateTakesOnlyTheListedFields(t *testing.T) {
	for _, c := range []struct {
		of             reflect.Type
		place, allowed string
	}{
		{reflect.TypeFor[metav1.ObjectMeta](), `{"metadata": {%q: null}}`, "labels annotations"},
		{reflect.TypeFor[corev1.PodSpec](), `{"spec": {%q: null}}`, "initContainers containers nodeSelector imagePullSecrets affinity schedulerName tolerations priorityClassName topologySpreadConstraints"},
		{reflect.TypeFor[corev1.Container](), `{"spec": {"containers": [{%q: null, "name": "sandbox"}]}}`, "resources imagePullPolicy"},
		{reflect.TypeFor[corev1.Container](), `{"spec": {"initContainers": [{%q: null, "name": "keeper"}]}}`, "resources imagePullPolicy"},
		{reflect.TypeFor[corev1.ResourceRequirements](), `{"spec": {"containers": [{"name": "sandbox", "resources": {%q: null}}]}}`, "limits requests"},
	} {
		var allowed []string
		for field := range c.of.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if err := CheckTemplate(fmt.Sprintf(c.place, name)); err == nil {
				allowed = append(allowed, name)
			} else if !strings.Contains(err.Error(), name) {
				t.Errorf("%s is not named in: %v", name, err)
			}
		}
		if got := strings.Join(allowed, " "); got != c.allowed {
			t.Errorf("%s takes %s", c.place, got)
		}
	}
}

func TestTemplateErrorsNameTheFieldAndTheReason(t *testing.T) {
	for _, c := range [][2]string{
		{"spec: {hostNetwork: true}", `pod_template.spec: "hostNetwork" is not allowed: it would give the sandbox a namespace of the node`},
		{"spec: {hostNetwork: true, runtimeClassName: kata}", "default runtime"},
		{"spec: {HostNetwork: true}", `"HostNetwork" is not allowed`},
		{"nodeSelector: {a: b}", "only these here: metadata, spec"},
		{"[]", "cannot unmarshal array"},
		{"spec: {nodeSelector: {gpu: true}}", "spec.nodeSelector"},
		{"spec: {tolerations: [{kye: a}]}", `unknown field "spec.tolerations[0].kye"`},
		{"spec: {nodeSelector: {kubernetes.io/os: windows}}", "only on Linux"},
		{"spec: {priorityClassName: system-node-critical}", "never evicts"},
		{"spec: {imagePullSecrets: [{}]}", "imagePullSecrets[0]"},
		{"spec: {containers: [{name: helper}]}", "containers[0]: a template adds no container"},
		{"spec: {containers: [{name: sandbox}, {name: sandbox}]}", "containers[1]: a template adds no container"},
		{"spec: {initContainers: [{name: sandbox}]}", "named keeper"},
		{"spec: {containers: [{name: sandbox, imagePullPolicy: always}]}", "use Always"},
		{"spec: {containers: [{name: sandbox, resources: {limits: {intel.com/sriov: 1}}}]}", "a device"},
		{"spec: {containers: [{name: sandbox, resources: {requests: {rdma/hca: 1}}}]}", "a device"},
		{"spec: {containers: [{name: sandbox, resources: {limits: {memory: 0}}}]}", "above zero"},
		{"spec: {containers: [{name: sandbox, resources: {limits: {memory: 1g}}}]}", "containers[0].resources.limits.memory: write an amount"},
		{"spec: {containers: [{name: sandbox, resources: {limits: {memory: 512m}}}]}", "512Mi"},
		{"spec: {containers: [{name: sandbox, resources: {limits: {cpu: 1}, requests: {cpu: 2}}}]}", "above its limit"},
		{"spec: {initContainers: [{name: keeper, resources: {limits: {memory: 128Mi}}}]}", "keeper killed"},
		{"metadata: {labels: {sallyport.home: x}}", "finds its pods by it"},
		{"metadata: {labels: {app.kubernetes.io/managed-by: x}}", "finds its pods by it"},
		{"metadata: {annotations: {sallyport.home-path: x}}", "take orders"},
		{"metadata: {labels: {a b: x}}", "not a valid key"},
		{"metadata: {labels: {a: x y}}", `value of "a"`},
		{`metadata: {labels: {sidecar.istio.io/inject: "true"}}`, "can add an interface"},
		{`metadata: {labels: {azure.workload.identity/use: "true"}}`, "can add an interface"},
		{"metadata: {annotations: {k8s.v1.cni.cncf.io/networks: lan}}", "take orders"},
		{"metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/sandbox: unconfined}}", "take orders"},
		{"metadata: {annotations: {mounts.nri.io/container.sandbox: x}}", "take orders"},
		{"metadata: {annotations: {cni: 'a,b'}}", "take orders"},
		{"metadata: {annotations: {plugin.test/unheard-of: ''}}", "take orders"},
		{"metadata: {annotations: {linkerd.io/inject: enabled}}", "take orders"},
		{"metadata: {annotations: {io.kubernetes.cri-o.Devices: /dev/net/tun}}", "take orders"},
		{"metadata: {annotations: {io.kubernetes.cri-o.Devices/sandbox: /dev/net/tun}}", "take orders"},
	} {
		wantError(t, c[0], CheckTemplate(toJSON(t, c[0])), c[1])
	}
	wantError(t, "no JSON", CheckTemplate("{"), "sandbox.kubernetes.pod_template")
}
