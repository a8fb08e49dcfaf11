// Package podspec turns a plan into the pod and the claim that a cluster is asked for, and
// judges what others add to that pod. It does no I/O.
package podspec

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/runtime"
)

// Options is what a pod needs besides its plan.
type Options struct {
	HomeID    string
	Home      string // the home's path
	Namespace string
	// NoUserNamespaces means that the cluster is known to have none. It matters only to a
	// plan that leaves Pod.HostUsers empty.
	NoUserNamespaces bool
}

// Build returns the pod of a sandbox.
func Build(p runtime.Plan, o Options) (*corev1.Pod, error) {
	return &corev1.Pod{ObjectMeta: objectMeta(PodName(p), p, o)}, errors.ErrUnsupported
}

// Claim returns the claim to make before the sandbox's first pod, or nil if it needs none.
func Claim(p runtime.Plan, o Options) *corev1.PersistentVolumeClaim { return nil }

// KeepsWorkspace reports whether the workspace is on a claim, and so outlasts the pod.
func KeepsWorkspace(p runtime.Plan) bool { return false }

// Notes tell the user where a pod differs from what the plan asks for.
func Notes(p runtime.Plan) []string { return nil }

// CheckTemplate reports what is wrong with the JSON of a pod template. An empty one is valid.
func CheckTemplate(template string) error { return errors.ErrUnsupported }

// CheckAdmitted reports what the cluster's admission has changed in a pod that it must not have.
func CheckAdmitted(sent, got *corev1.Pod) error { return errors.ErrUnsupported }

// LacksUserNamespaces reports whether a message about a pod says that it cannot have a user namespace.
func LacksUserNamespaces(message string) bool { return false }
