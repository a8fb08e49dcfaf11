package podspec

import (
	"regexp"
	"strings"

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

// These are the words of the kubelet, containerd and runc.
var noUserNamespaces = regexp.MustCompile(strings.Join([]string{
	"not support user namespaces", "is disabled: can't set spec.HostUsers", // the engine or the kubelet has none
	"noop process for unshare",                                                                      // the kernel allows none
	"support idmap mounts", "failed to (create|prepare) idmapped", "failed to set MOUNT_ATTR_IDMAP", // a file system cannot map ids
}, "|"))

// LacksUserNamespaces reports whether a message about a pod says that it cannot have a user
// namespace. The message must be the cluster's, and never something that a sandbox wrote.
func LacksUserNamespaces(message string) bool { return noUserNamespaces.MatchString(message) }
