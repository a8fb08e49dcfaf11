//go:build linux

package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"sallyport/e2e/lab"
)

// NewHome is lab.NewHome. The Home has `sandbox.runtime: kubernetes`, and in KUBECONFIG a user
// who may do anything in the Home's Namespace and nothing outside it.
func NewHome(t testing.TB, options ...lab.Option) *lab.Home {
	t.Helper()
	return lab.NewHome(t, options...)
}

// Namespace returns the one that a Home's sandboxes run in.
func Namespace(h *lab.Home) string { return h.Name() }

// User returns the name by which RBAC knows a Home's user.
func User(h *lab.Home) string { return h.Name() }

// KubeconfigOf returns the path of a Home's kubeconfig.
func KubeconfigOf(h *lab.Home) string { return running.path(h.Name() + ".kubeconfig") }

// OnNode has a Home's sandboxes run on one node.
func OnNode(n *Node) lab.Option {
	return lab.Set("sandbox.kubernetes.pod_template.spec.nodeSelector", object{corev1.LabelHostname: n.Name})
}

// EvictedWithItsNode has a Home's pods evicted two seconds after their node is found not to be ready.
func EvictedWithItsNode() lab.Option {
	return lab.Set("sandbox.kubernetes.pod_template.spec.tolerations", []object{{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 2}})
}

// HasUserNamespaces reports whether the nodes are known to run a pod with `hostUsers: false`. Every Home then asks for that.
func HasUserNamespaces() bool { return os.Getenv(ContainerdVar) != "" }

// Admit implements lab.Platform.
func (c *cluster) Admit(t testing.TB, h *lab.Home) {
	t.Helper()
	c.addNamespace(t, Namespace(h))
	lab.Check(t, c.addUser(User(h), Namespace(h), KubeconfigOf(h)))
	lab.Give(t, KubeconfigOf(h))
	lab.Env("KUBECONFIG=" + KubeconfigOf(h))(h)
	// With "auto" each Home would try a pod that fails, and with no settings it would ask a registry.
	lab.Set("sandbox.kubernetes.host_users", !HasUserNamespaces())(h)
	lab.Set("sandbox.kubernetes.images", []object{{"name": sandboxImage, "command": []string{"bash"}}})(h)
}

func (c *cluster) addUser(name, namespace, kubeconfig string) error {
	user, err := c.ca.issue(certificate(name))
	return errors.Join(err, c.writeKubeconfig(kubeconfig, namespace, user),
		c.api.ensure("/apis/rbac.authorization.k8s.io/v1/namespaces/"+namespace+"/rolebindings", object{
			"metadata": named("lab"),
			"roleRef":  object{"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": []object{{"kind": "User", "name": name}},
		}))
}

// NewNamespace makes a namespace in which pods can run at once. They and its claims go when the test ends.
func NewNamespace(t testing.TB) string {
	t.Helper()
	name := lab.Unique("lab")
	current(t).addNamespace(t, name)
	return name
}

func (c *cluster) addNamespace(t testing.TB, name string) {
	t.Helper()
	lab.Check(t, c.makeNamespace(name))
	// The namespace itself stays, since deleting one has a controller list every kind of object.
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.describe(name))
		}
		for _, resource := range []string{"pods", "persistentvolumeclaims"} {
			lab.Check(t, c.api.call(http.MethodDelete, in(name, resource), object{"gracePeriodSeconds": 1}, nil))
		}
	})
}

func (c *cluster) makeNamespace(name string) error {
	return errors.Join(
		c.api.ensure("/api/v1/namespaces", object{"metadata": named(name)}),
		c.api.ensure(in(name, "serviceaccounts"), object{"metadata": named("default")}),
	)
}

// describe returns a namespace's warnings, and the end of its containers' logs.
func (c *cluster) describe(namespace string) string {
	var events corev1.EventList
	var pods corev1.PodList
	if err := errors.Join(c.api.get(in(namespace, "events?fieldSelector=type%3DWarning"), &events), c.api.get(in(namespace, "pods"), &pods)); err != nil {
		return err.Error()
	}
	text := "the namespace " + namespace + " has:"
	for _, e := range events.Items {
		text += fmt.Sprintf("\nwarning about %s: %s: %s", e.InvolvedObject.Name, e.Reason, e.Message)
	}
	for _, pod := range pods.Items {
		text += fmt.Sprintf("\npod %s on %s: %s %s", pod.Name, pod.Spec.NodeName, pod.Status.Phase, pod.Status.Message)
		for _, container := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
			text += fmt.Sprintf("\nthe log of %s ends:\n%s", container.Name, c.logTail(pod, container.Name))
		}
	}
	return text
}

// Leftovers implements lab.Platform.
func (c *cluster) Leftovers(t testing.TB, h *lab.Home) (left []string) {
	t.Helper()
	for _, resource := range []string{"pods", "persistentvolumeclaims"} {
		var list struct {
			Items []struct {
				Metadata struct {
					Name   string
					Labels map[string]string
				}
			}
		}
		Get(t, in(Namespace(h), resource), &list)
		for _, item := range list.Items {
			if len(item.Metadata.Labels) > 0 { // the others are the test's own
				left = append(left, resource+"/"+item.Metadata.Name)
			}
		}
	}
	return left
}
