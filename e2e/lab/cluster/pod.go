//go:build linux

package cluster

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"sallyport/e2e/lab"
)

// RunningPod is a pod as it was when it was found.
type RunningPod struct{ corev1.Pod }

// Pod waits for a sandbox to have one running pod, and returns it.
func Pod(t testing.TB, s lab.Sandbox) RunningPod {
	t.Helper()
	return awaitPod(t, Namespace(s.Home), "the sandbox "+s.ID, func(p corev1.Pod) bool {
		return slices.Contains(slices.Collect(maps.Values(p.Labels)), s.ID) || slices.Contains(slices.Collect(maps.Values(p.Annotations)), s.ID)
	})
}

// PodsIn returns every pod of a namespace, running or not.
func PodsIn(t testing.TB, namespace string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	Get(t, in(namespace, "pods"), &list)
	return list.Items
}

func awaitPod(t testing.TB, namespace, what string, matches func(corev1.Pod) bool) RunningPod {
	t.Helper()
	var found []corev1.Pod
	lab.Eventually(t, "one running pod of "+what, func() bool {
		found = slices.DeleteFunc(PodsIn(t, namespace), func(p corev1.Pod) bool {
			return !matches(p) || p.Status.Phase != corev1.PodRunning || p.Status.PodIP == "" || p.DeletionTimestamp != nil
		})
		return len(found) == 1
	})
	return RunningPod{found[0]}
}

// NewPlainPod starts a pod of the sandbox image with no wall around it, in a namespace of its own.
// It runs command, or else sleeps.
func NewPlainPod(t testing.TB, n *Node, command ...string) RunningPod {
	t.Helper()
	namespace := NewNamespace(t)
	if len(command) == 0 {
		command = []string{"sleep", "infinity"}
	}
	lab.Check(t, running.api.ensure(in(namespace, "pods"), object{"metadata": named("plain"), "spec": object{
		"nodeName": n.Name, "restartPolicy": "Never", "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 1,
		"containers": []object{{"name": "plain", "image": sandboxImage, "command": command, "env": []object{{"name": "CURL_CA_BUNDLE", "value": lab.CAPath}}}},
	}}))
	return awaitPod(t, namespace, "its own", func(corev1.Pod) bool { return true })
}

// Addr returns the address that the cluster gave the pod.
func (p RunningPod) Addr() netip.Addr { return netip.MustParseAddr(p.Status.PodIP) }

// Node returns the node that the pod is on.
func (p RunningPod) Node() *Node {
	return Nodes[slices.IndexFunc(Nodes, func(n *Node) bool { return n.Name == p.Spec.NodeName })]
}

// Exec runs a command in one of the pod's containers, with `kubectl exec`.
func (p RunningPod) Exec(t testing.TB, container string, command ...string) lab.Result {
	t.Helper()
	return Kubectl(t, append([]string{"exec", "--namespace", p.Namespace, p.Name, "--container", container, "--"}, command...)...)
}

// Sh runs a bash script, given as for fmt.Sprintf, in the pod's main container. It needs no launcher.
func (p RunningPod) Sh(t testing.TB, format string, args ...any) lab.Result {
	t.Helper()
	return p.Exec(t, p.Spec.Containers[0].Name, "bash", "-c", fmt.Sprintf(format, args...))
}

func (c *cluster) logTail(pod corev1.Pod, container string) string {
	log, err := c.api.open(http.MethodGet, in(pod.Namespace, "pods/"+pod.Name+"/log?tailLines=15&container="+container), nil)
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	text, _ := io.ReadAll(log)
	return string(text)
}
