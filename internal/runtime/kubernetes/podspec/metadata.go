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

// activeDomains are those whose keys tell a network plugin, an engine or a webhook to change a pod.
// The list only gives an early error. What another's key injects is caught by CheckAdmitted, or by
// the check of the wall from inside.
var activeDomains = strings.Fields(`
	kubernetes.io k8s.io cncf.io multus-cni.io projectcalico.org cilium.io ovn.org antrea.io spidernet.io cri-o.io
	istio.io linkerd.io kuma.io hashicorp.com dapr.io openservicemesh.io opentelemetry.io telepresence.io getambassador.io admission.datadoghq.com
	amazonaws.com k8s.aws gke.io gke-gcsfuse azure.com workload.identity`)

// harmlessKeys lie in those domains, and only describe a pod or say when it may be moved.
var harmlessKeys = strings.Fields(`
	app.kubernetes.io/name app.kubernetes.io/instance app.kubernetes.io/version app.kubernetes.io/component app.kubernetes.io/part-of
	kubernetes.io/description cluster-autoscaler.kubernetes.io/safe-to-evict kubectl.kubernetes.io/default-container`)

func (m *mistakes) checkMetadata(meta metav1.ObjectMeta) {
	for _, key := range slices.Sorted(maps.Keys(meta.Labels)) {
		m.checkKey(".metadata.labels", key, meta.Labels[key], meshOptOutLabels)
		if wrong := validation.IsValidLabelValue(meta.Labels[key]); len(wrong) > 0 {
			m.add(".metadata.labels", "the value of %.64q is not valid: %s", key, wrong[0])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(meta.Annotations)) {
		m.checkKey(".metadata.annotations", key, meta.Annotations[key], meshOptOutAnnotations)
		if isEngineKey(key) {
			m.add(".metadata.annotations", "%.64q is not allowed: engines take orders from keys of this form; write one like example.com/owner", key)
		}
	}
}

func (m *mistakes) checkKey(at, key, value string, optOuts map[string]string) {
	optOut, isOptOut := optOuts[key]
	switch wrong := validation.IsQualifiedName(key); {
	case len(wrong) > 0:
		m.add(at, "%.64q is not a valid key: %s", key, wrong[0])
	case strings.HasPrefix(key, ownPrefix) || key == LabelManagedBy:
		m.add(at, "%q is not allowed: the launcher sets it, and finds its pods by it", key)
	case isActive(key) && (!isOptOut || value != optOut):
		m.add(at, "%q is not allowed: keys of its domain can add an interface, a container or a credential to a pod", key)
	}
}

func isActive(key string) bool {
	domain, _, hasDomain := strings.Cut(strings.ToLower(key), "/")
	return hasDomain && !slices.Contains(harmlessKeys, key) &&
		slices.ContainsFunc(activeDomains, func(active string) bool { return strings.HasSuffix("."+domain, "."+active) })
}

// isEngineKey reports whether key starts with a reversed domain, as io.kubernetes.cri-o.Devices and run.oci.keep_original_groups do.
func isEngineKey(key string) bool {
	first, _, dotted := strings.Cut(strings.ToLower(key), ".")
	return dotted && (!strings.Contains(key, "/") || slices.Contains([]string{"io", "org", "com"}, first))
}
