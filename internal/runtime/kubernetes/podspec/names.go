package podspec

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sallyport/internal/runtime"
)

// The labels of every pod and claim that is made for a sandbox.
const (
	LabelHome     = ownPrefix + "home"
	LabelInstance = ownPrefix + "instance"
	// LabelID lacks any "-" and "_" at the end of the id, which a label cannot have.
	LabelID = ownPrefix + "id"
	// LabelUnused is there while nobody has been given the sandbox.
	LabelUnused = ownPrefix + "unused"
	// LabelManagedBy has the value ManagedBy, for selectors that are written before any home exists.
	LabelManagedBy = "app.kubernetes.io/managed-by"
	ManagedBy      = "sallyport"
)

// Their annotations.
const (
	AnnotationHomePath = ownPrefix + "home-path"
	AnnotationID       = LabelID
	AnnotationImage    = ownPrefix + "image"
)

const ownPrefix = "sallyport."

// PodName is the same for each of a sandbox's pods, so that the cluster never holds two at once.
func PodName(p runtime.Plan) string {
	return fmt.Sprintf("%s-%s-%.6s", dnsLabel(p.NamePrefix), dnsLabel(p.ID), p.Instance)
}

// dnsLabel takes a name that starts with a letter or digit, and may have capitals, "_" and ".".
func dnsLabel(name string) string {
	name = strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name))
	return strings.TrimRight(fmt.Sprintf("%.63s", name), "-")
}

// ClaimName names the claim that Claim makes.
func ClaimName(instance string) string { return "sallyport-workspace-" + instance }

// Describe returns what a pod or a claim records of its sandbox.
func Describe(m metav1.ObjectMeta) runtime.Instance {
	_, unused := m.Labels[LabelUnused]
	return runtime.Instance{
		ID: m.Annotations[AnnotationID], Image: m.Annotations[AnnotationImage], Home: m.Annotations[AnnotationHomePath],
		Created: m.CreationTimestamp.Time, Unused: unused,
	}
}

func objectMeta(name string, p runtime.Plan, o Options) metav1.ObjectMeta {
	m := metav1.ObjectMeta{
		Name: name, Namespace: o.Namespace,
		Labels:      map[string]string{LabelManagedBy: ManagedBy, LabelHome: o.HomeID, LabelInstance: p.Instance, LabelID: strings.TrimRight(p.ID, "-_")},
		Annotations: map[string]string{AnnotationHomePath: o.Home, AnnotationID: p.ID, AnnotationImage: p.Image},
	}
	if p.Unused {
		m.Labels[LabelUnused] = "true"
	}
	return m
}
