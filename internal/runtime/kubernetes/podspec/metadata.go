package podspec

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Every pod declines the service meshes that a whole namespace can be enrolled in.
var (
	meshOptOutLabels      = map[string]string{"istio.io/dataplane-mode": "none", "sidecar.istio.io/inject": "false"}
	meshOptOutAnnotations = map[string]string{"linkerd.io/inject": "disabled"}
)

// allowedAnnotations only describe a pod or say when it may be moved. Engines and their plugins take orders
// from others, as for a mount of the node's files, and neither CheckAdmitted nor the agent would see the result.
var allowedAnnotations = strings.Fields(`
	kubernetes.io/description kubectl.kubernetes.io/default-container cluster-autoscaler.kubernetes.io/safe-to-evict
	karpenter.sh/do-not-disrupt descheduler.alpha.kubernetes.io/prefer-no-eviction`)

// activeDomains are those whose labels tell a network plugin or a webhook to change a pod.
// The list only gives an early error. What another's label injects is caught by CheckAdmitted, or by
// the check of the wall from inside.
var activeDomains = strings.Fields(`
	kubernetes.io k8s.io cncf.io multus-cni.io projectcalico.org cilium.io ovn.org antrea.io spidernet.io cri-o.io
	istio.io linkerd.io kuma.io hashicorp.com dapr.io openservicemesh.io opentelemetry.io telepresence.io getambassador.io admission.datadoghq.com
	amazonaws.com k8s.aws gke.io gke-gcsfuse azure.com workload.identity`)

// harmlessLabels lie in those domains, and only describe a pod.
var harmlessLabels = strings.Fields(`
	app.kubernetes.io/name app.kubernetes.io/instance app.kubernetes.io/version app.kubernetes.io/component app.kubernetes.io/part-of`)

func (m *mistakes) checkMetadata(meta metav1.ObjectMeta) {
	for _, key := range slices.Sorted(maps.Keys(meta.Labels)) {
		m.checkLabel(key, meta.Labels[key])
	}
	for _, key := range slices.Sorted(maps.Keys(meta.Annotations)) {
		if !slices.Contains(allowedAnnotations, key) && !optsOut(meshOptOutAnnotations, key, meta.Annotations[key]) {
			m.add(".metadata.annotations", "%.64q is not allowed: engines and network plugins take orders from annotations; use a label, or one of these: %s",
				key, strings.Join(allowedAnnotations, ", "))
		}
	}
}

func (m *mistakes) checkLabel(key, value string) {
	const at = ".metadata.labels"
	switch wrong := validation.IsQualifiedName(key); {
	case len(wrong) > 0:
		m.add(at, "%.64q is not a valid key: %s", key, wrong[0])
	case strings.HasPrefix(key, ownPrefix) || key == LabelManagedBy:
		m.add(at, "%q is not allowed: the launcher sets it, and finds its pods by it", key)
	case isActive(key) && !optsOut(meshOptOutLabels, key, value):
		m.add(at, "%q is not allowed: keys of its domain can add an interface, a container or a credential to a pod", key)
	}
	if wrong := validation.IsValidLabelValue(value); len(wrong) > 0 {
		m.add(at, "the value of %.64q is not valid: %s", key, wrong[0])
	}
}

func optsOut(optOuts map[string]string, key, value string) bool {
	optOut, ok := optOuts[key]
	return ok && value == optOut
}

func isActive(label string) bool {
	domain, _, hasDomain := strings.Cut(label, "/")
	return hasDomain && !slices.Contains(harmlessLabels, label) &&
		slices.ContainsFunc(activeDomains, func(active string) bool { return strings.HasSuffix("."+domain, "."+active) })
}
