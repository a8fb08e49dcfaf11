package podspec

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/runtime"
)

// annotationUserNamespace marks a pod that must not run without one.
const annotationUserNamespace = ownPrefix + "needs-user-namespace"

func askForUserNamespace(made *corev1.Pod, hostUsers string, o Options) {
	switch {
	case hostUsers == runtime.HostUsersFalse:
		made.Spec.HostUsers, made.Annotations[annotationUserNamespace] = new(false), "true"
	case hostUsers == "" && !o.NoUserNamespaces:
		made.Spec.HostUsers = new(false)
	}
}

// These are the words of the kubelet for an engine that has no user namespaces, and of the
// engines and of runc for a kernel or a volume that cannot map ids.
var noUserNamespaces = regexp.MustCompile(`(?i)not support user namespaces|user namespaces? (is|are) not supported|` +
	`failed to set MOUNT_ATTR_IDMAP|support (idmap|id-mapped) mounts|mount_setattr \x60`)

// LacksUserNamespaces reports whether a message about a pod says that it cannot have a user
// namespace. The message must be the cluster's, and never something that a sandbox wrote.
func LacksUserNamespaces(message string) bool { return noUserNamespaces.MatchString(message) }
