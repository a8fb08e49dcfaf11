package podspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	strictjson "sigs.k8s.io/json"

	"sallyport/internal/errkind"
	"sallyport/internal/pod"
)

// The fields that a template may have. Build copies these and no others.
var (
	templateFields  = []string{"metadata", "spec"}
	metadataFields  = []string{"labels", "annotations"}
	specFields      = []string{"nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "priorityClassName", "schedulerName", "imagePullSecrets", "containers", "initContainers"}
	containerFields = []string{"name", "resources", "imagePullPolicy"}
	resourceFields  = []string{"requests", "limits"}
	resourceNames   = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
)

// refusals explain the fields that operators are likely to try. Any other is refused too.
var refusals = []struct{ fields, why string }{
	{"hostNetwork hostPID hostIPC", "it would give the sandbox a namespace of the node"},
	{"shareProcessNamespace", "it would let the sandbox reach its proxy's process"},
	{"hostUsers", "sandbox.kubernetes.host_users sets that"},
	{"volumes volumeMounts volumeDevices", "a volume can hold a token, a socket or the node's files; name claims in sandbox.mounts"},
	{"serviceAccountName serviceAccount automountServiceAccountToken", "a sandbox has no identity in the cluster, and no token"},
	{"runtimeClassName", "the wall is made and checked on the cluster's default runtime only"},
	{"securityContext", "the wall rests on the launcher's own; sandbox.seccomp and --user are what can be chosen"},
	{"livenessProbe readinessProbe startupProbe readinessGates lifecycle", "a probe or a hook would run outside the launcher's control, and the pod's address does not lead to the sandbox"},
	{"ports", "the pod's address does not lead to the sandbox; the launcher forwards ports"},
	{"dnsPolicy dnsConfig hostAliases", "a sandbox resolves names through its proxy; see sandbox.network.dns_servers"},
	{"ephemeralContainers", "another container would not be under the launcher's control"},
	{"resourceClaims claims", "a device can be a second way out"},
	{"nodeName", "it skips the scheduler, which binds claims; select kubernetes.io/hostname in nodeSelector"},
	{"image", "sandbox.image and sandbox.network.proxy_image name the images"},
	{"command args workingDir", "the launcher's agent must start first; see sandbox.kubernetes.images"},
	{"env envFrom", "sandbox.environment and sandbox.secrets set variables"},
	{"namespace", "launcher.kubernetes.namespace sets that"},
}

type template struct{ corev1.PodTemplateSpec }

func (t template) sandbox() corev1.Container { return only(t.Spec.Containers) }
func (t template) keeper() corev1.Container  { return only(t.Spec.InitContainers) }

func only(containers []corev1.Container) corev1.Container {
	if len(containers) == 0 {
		return corev1.Container{}
	}
	return containers[0]
}

// CheckTemplate reports what is wrong with the JSON of a pod template. An empty one is valid.
func CheckTemplate(text string) error {
	_, err := parseTemplate(text)
	return err
}

// Pulling returns what a valid template says about pulling images: the names of its secrets,
// and the nodes' architecture, which is empty if it selects none.
func Pulling(text string) (secrets []string, architecture string) {
	t, _ := parseTemplate(text)
	for _, s := range t.Spec.ImagePullSecrets {
		secrets = append(secrets, s.Name)
	}
	return secrets, t.Spec.NodeSelector[corev1.LabelArchStable]
}

// mistakes gathers what is wrong with a template, a line for each field.
type mistakes []error

func (m *mistakes) add(field, format string, args ...any) {
	*m = append(*m, fmt.Errorf("sandbox.kubernetes.pod_template%s: %s", field, fmt.Sprintf(format, args...)))
}

func parseTemplate(text string) (template, error) {
	var t template
	var m mistakes
	text = cmp.Or(text, "{}")
	// Fields are judged as they are written, since the typed value cannot tell false from absent.
	var written any
	if err := json.Unmarshal([]byte(text), &written); err != nil {
		m.add("", "%v", err)
	}
	if m.checkFields(written); len(m) == 0 {
		unknown, err := strictjson.UnmarshalStrict([]byte(text), &t.PodTemplateSpec)
		if err = cmp.Or(err, errors.Join(unknown...)); err != nil {
			m.add("", "%v", strings.TrimPrefix(err.Error(), "json: "))
		} else {
			m.checkValues(t)
		}
	}
	if len(m) > 0 {
		return template{}, errkind.Invalid.Errorf("%w", errors.Join(m...))
	}
	return t, nil
}

func (m *mistakes) checkFields(written any) {
	top := m.allow("", written, templateFields)
	m.allow(".metadata", top["metadata"], metadataFields)
	spec := m.allow(".spec", top["spec"], specFields)
	for _, list := range []string{"containers", "initContainers"} {
		containers, _ := spec[list].([]any)
		for i, c := range containers {
			at := fmt.Sprintf(".spec.%s[%d]", list, i)
			resources := m.allow(at+".resources", m.allow(at, c, containerFields)["resources"], resourceFields)
			for _, kind := range resourceFields {
				m.checkAmounts(at+".resources."+kind, resources[kind])
			}
		}
	}
}

// checkAmounts catches sizes that are written as elsewhere in the config. Here 4g is not valid, and 512m is half a byte.
func (m *mistakes) checkAmounts(at string, written any) {
	amounts, _ := written.(map[string]any)
	for _, name := range resourceNames {
		text, isText := amounts[string(name)].(string)
		if _, err := resource.ParseQuantity(text); isText && (err != nil || name != corev1.ResourceCPU && strings.HasSuffix(text, "m")) {
			m.add(at+"."+string(name), "write an amount as Kubernetes does, like 500m or 2 for cpu, and 512Mi or 4Gi for a size")
		}
	}
}

// allow refuses each field of value that is not allowed. A value of the wrong type is left to the typed decoder.
func (m *mistakes) allow(at string, value any, allowed []string) map[string]any {
	object, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if slices.Contains(allowed, name) {
			continue
		}
		why := "a template may have only these here: " + strings.Join(allowed, ", ")
		for _, r := range refusals {
			if slices.Contains(strings.Fields(r.fields), name) {
				why = r.why
			}
		}
		m.add(at, "%.64q is not allowed: %s", name, why)
	}
	return object
}

func (m *mistakes) checkValues(t template) {
	m.checkMetadata(t.ObjectMeta)
	if os, ok := t.Spec.NodeSelector[corev1.LabelOSStable]; ok && os != string(corev1.Linux) {
		m.add(".spec.nodeSelector", "a sandbox runs only on Linux; remove %s", corev1.LabelOSStable)
	}
	if strings.HasPrefix(t.Spec.PriorityClassName, "system-") {
		m.add(".spec.priorityClassName", "a node never evicts a pod of the system's classes, whatever it consumes; choose another")
	}
	for i, s := range t.Spec.ImagePullSecrets {
		if s.Name == "" {
			m.add(fmt.Sprintf(".spec.imagePullSecrets[%d]", i), "write a secret like {name: registry}")
		}
	}
	m.checkContainers("containers", t.Spec.Containers, pod.SandboxContainer)
	m.checkContainers("initContainers", t.Spec.InitContainers, pod.KeeperContainer)
	if limit, ok := t.keeper().Resources.Limits[corev1.ResourceMemory]; ok && limit.CmpInt64(pod.KeeperMemoryLimit) < 0 {
		m.add(".spec.initContainers[0].resources.limits.memory", "with less than %s a sandbox could have its keeper killed", new(byteCount(pod.KeeperMemoryLimit)))
	}
}

func (m *mistakes) checkContainers(list string, containers []corev1.Container, name string) {
	for i, c := range containers {
		at := fmt.Sprintf(".spec.%s[%d]", list, i)
		if i > 0 || c.Name != name {
			m.add(at, "a template adds no container; the one entry here is named %s", name)
		}
		if !slices.Contains([]corev1.PullPolicy{"", corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever}, c.ImagePullPolicy) {
			m.add(at+".imagePullPolicy", "use Always, IfNotPresent or Never")
		}
		for _, kind := range slices.Sorted(maps.Keys(merged(c.Resources.Requests, c.Resources.Limits))) {
			request := c.Resources.Requests[kind]
			switch limit, limited := c.Resources.Limits[kind]; {
			case !slices.Contains(resourceNames, kind):
				m.add(at+".resources", "%.64q is not allowed: a device can be a second way out, so there are only cpu, memory and ephemeral-storage", kind)
			case request.Sign() < 0 || limited && limit.Sign() <= 0:
				m.add(at+".resources", "%s needs an amount above zero", kind)
			case limited && limit.Cmp(request) < 0:
				m.add(at+".resources", "the request for %s is above its limit", kind)
			}
		}
	}
}
