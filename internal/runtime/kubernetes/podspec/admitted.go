package podspec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/errkind"
)

// The fields that a cluster's defaults and policies may set. They say where a pod runs and
// from which mirror it is pulled, or only confine it further.
var (
	freeInSpec = strings.Fields(`nodeName nodeSelector affinity tolerations topologySpreadConstraints schedulerName schedulingGates
		priority priorityClassName preemptionPolicy overhead activeDeadlineSeconds terminationGracePeriodSeconds
		imagePullSecrets serviceAccount serviceAccountName dnsPolicy dnsConfig`)
	freeInPodSecurity = strings.Fields(`fsGroup fsGroupChangePolicy seLinuxChangePolicy`)
	freeInContainer   = strings.Fields(`image imagePullPolicy resizePolicy terminationMessagePath`)
)

// orders are the known annotations that ask a network plugin for another interface, or an engine for a device or a mount.
var orders = regexp.MustCompile(strings.Join([]string{
	`^(k8s\.v1\.cni\.cncf\.io/networks|v1\.multus-cni\.io/default-network|networking\.gke\.io/(interfaces|default-interface))$`,
	`^(networkservicemesh\.io|k8s\.amazonaws\.com/nicConfig|cni)$`,
	`^(cdi\.k8s\.io/|io\.kubernetes\.cri|run\.oci\.|org\.systemd\.)`, `\.(nri|crio)\.io(/|$)`,
}, "|"))

// CheckAdmitted reports what the cluster's admission has changed in a pod that it must not have.
// Any difference counts, unless it is known to be harmless.
func CheckAdmitted(sent, got *corev1.Pod) error {
	if sent.Annotations[annotationUserNamespace] != "" && !reflect.DeepEqual(sent.Spec.HostUsers, got.Spec.HostUsers) {
		return errkind.Unsupported.Errorf("the cluster has dropped the pod's hostUsers: false; turn on its UserNamespacesSupport, or set sandbox.kubernetes.host_users to auto")
	}
	found := slices.Concat(
		changedMetadata(sent, got),
		changedFields("spec", sent.Spec, got.Spec, freeInSpec, "hostUsers", "securityContext", "containers", "initContainers", "volumes"),
		changedFields("spec.securityContext", sent.Spec.SecurityContext, got.Spec.SecurityContext, freeInPodSecurity),
		changedEntries("spec.initContainers", sent.Spec.InitContainers, got.Spec.InitContainers, containerName, changedContainer),
		changedEntries("spec.containers", sent.Spec.Containers, got.Spec.Containers, containerName, changedContainer),
		changedEntries("spec.volumes", sent.Spec.Volumes, got.Spec.Volumes, func(v corev1.Volume) string { return v.Name },
			func(at string, sent, got corev1.Volume) []string { return changedFields(at, sent, got, nil) }),
	)
	if len(found) == 0 {
		return nil
	}
	return errkind.Unsupported.Errorf("the cluster's admission has changed the pod in a way that could open its wall (%.500s); exempt the namespace %s from the webhook or policy that does so",
		strings.Join(found, ", "), sent.Namespace)
}

func containerName(c corev1.Container) string { return c.Name }

func changedMetadata(sent, got *corev1.Pod) (found []string) {
	for _, key := range slices.Sorted(maps.Keys(sent.Labels)) {
		_, isOptOut := meshOptOutLabels[key]
		if (isOptOut || strings.HasPrefix(key, ownPrefix) || key == LabelManagedBy) && got.Labels[key] != sent.Labels[key] {
			found = append(found, "the label "+key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(got.Annotations)) {
		if got.Annotations[key] != "" && orders.MatchString(key) {
			found = append(found, "the annotation "+key)
		}
	}
	return found
}

func changedContainer(at string, sent, got corev1.Container) []string {
	found := slices.Concat(
		changedFields(at, sent, got, freeInContainer, "env", "resources", "securityContext"),
		changedFields(at+".securityContext", sent.SecurityContext, got.SecurityContext, nil),
	)
	for _, v := range got.Env {
		if v.ValueFrom != nil && v.ValueFrom.FieldRef == nil && v.ValueFrom.ResourceFieldRef == nil { // it may be a credential
			found = append(found, fmt.Sprintf("%s.env[%s]", at, v.Name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(merged(got.Resources.Requests, got.Resources.Limits))) {
		if !slices.Contains(resourceNames, name) {
			found = append(found, fmt.Sprintf("%s.resources[%s]", at, name))
		}
	}
	return found
}

// changedEntries compares two lists whose entries have names.
func changedEntries[T any](at string, sent, got []T, name func(T) string, compare func(at string, sent, got T) []string) (found []string) {
	left := map[string]T{}
	for _, entry := range sent {
		left[name(entry)] = entry
	}
	for _, entry := range got {
		place := fmt.Sprintf("%s[%s]", at, name(entry))
		if own, ok := left[name(entry)]; ok {
			found = append(found, compare(place, own, entry)...)
		} else {
			found = append(found, place+" added")
		}
		delete(left, name(entry))
	}
	for _, missing := range slices.Sorted(maps.Keys(left)) {
		found = append(found, fmt.Sprintf("%s[%s] removed", at, missing))
	}
	return found
}

// changedFields names the fields in which two API objects differ, but for those that are free
// and those that the caller compares apart.
func changedFields(at string, sent, got any, free []string, apart ...string) (found []string) {
	before, err1 := fieldsOf(sent)
	after, err2 := fieldsOf(got)
	if cmp.Or(err1, err2) != nil {
		return []string{at}
	}
	for _, name := range slices.Sorted(maps.Keys(merged(before, after))) {
		_, wasSent := before[name]
		spelledOut := !wasSent && string(after[name]) == "false" // such as privileged: false
		if string(before[name]) != string(after[name]) && !spelledOut && !slices.Contains(free, name) && !slices.Contains(apart, name) {
			found = append(found, at+"."+name)
		}
	}
	return found
}

func fieldsOf(object any) (fields map[string]json.RawMessage, err error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &fields)
	return fields, err
}
