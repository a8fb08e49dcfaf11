//go:build linux

package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"sallyport/e2e/lab"
)

// Node is one of the cluster's machines.
type Node struct {
	Name   string
	Addr   netip.Addr
	Plugin string       // the CNI plugin that connects its pods
	Pods   netip.Prefix // their addresses

	pid      int           // of its first process
	commands *json.Encoder // to that process
	cut      bool
	killed   bool // its kubelet
}

// Nodes are the cluster's machines.
var Nodes = []*Node{
	{Name: "node1", Addr: netip.MustParseAddr("10.10.0.1"), Plugin: "bridge", Pods: netip.MustParsePrefix("10.244.1.0/24")},
	{Name: "node2", Addr: netip.MustParseAddr("10.10.0.2"), Plugin: "ptp", Pods: netip.MustParsePrefix("10.244.2.0/24")},
}

func (n *Node) String() string { return n.Name }

// entering returns the arguments of nsenter that run a command on the node.
func (n *Node) entering(command ...string) []string {
	return slices.Concat([]string{"--target", strconv.Itoa(n.pid), "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "env", "-i", running.searchPath()}, command)
}

func (n *Node) run(command ...string) error {
	_, err := lab.Output("nsenter", n.entering(command...)...)
	return err
}

// Run runs a command on the node, as root.
func (n *Node) Run(t testing.TB, command ...string) lab.Result {
	t.Helper()
	current(t)
	return lab.Start(t, "nsenter", n.entering(command...)...).Wait()
}

// KillKubelet kills the node's kubelet, whose pods run on. The end of the test starts it again.
// The test must not be parallel.
func (n *Node) KillKubelet(t testing.TB) {
	t.Helper()
	bystander(t, n) // while it can still start
	n.Run(t, "sh", "-ec", `pid=$(cat /run/kubelet.pid); kill -KILL $pid; while [ -e /proc/$pid ]; do sleep 0.02; done`).OK()
	n.killed = true
	t.Cleanup(func() { n.StartKubelet(t) })
}

// StartKubelet undoes KillKubelet, and waits until the node is ready.
func (n *Node) StartKubelet(t testing.TB) {
	t.Helper()
	if n.killed {
		n.killed = false
		lab.Check(t, n.startKubelet(current(t)))
		n.awaitReturn(t)
	}
}

// Cut drops all TCP between the control plane and the node or its pods, so the launcher loses them too.
// They still reach DNS, the other node and the lab's servers. The end of the test mends it.
// The test must not be parallel.
func (n *Node) Cut(t testing.TB) {
	t.Helper()
	bystander(t, n) // while it can still start
	n.filter(t, "--append")
	n.cut = true
	t.Cleanup(func() { n.Mend(t) })
}

// Mend undoes Cut, and waits until the node is ready.
func (n *Node) Mend(t testing.TB) {
	t.Helper()
	if n.cut {
		n.cut = false
		n.filter(t, "--delete")
		n.awaitReturn(t)
	}
}

func (n *Node) filter(t testing.TB, action string) {
	t.Helper()
	_, err := lab.Output("sh", "-ec", fmt.Sprintf(`
		iptables %[1]s INPUT -s %[2]s,%[3]s -p tcp ! --dport 53 -j DROP
		iptables %[1]s OUTPUT -d %[2]s,%[3]s -p tcp ! --sport 53 -j DROP`, action, n.Addr, n.Pods))
	lab.Check(t, err)
}

// awaitReturn first waits for the kubelet to report. After a short fault the node is still called
// ready, and could cease to be in the next test, while TCP waits to send the report again.
func (n *Node) awaitReturn(t testing.TB) {
	t.Helper()
	if n.cut || n.killed {
		return
	}
	since := time.Now()
	lab.Eventually(t, n.Name+" to renew its lease", func() bool {
		var lease struct{ Spec struct{ RenewTime time.Time } }
		Get(t, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/"+n.Name, &lease)
		return lease.Spec.RenewTime.After(since)
	})
	lab.Check(t, n.awaitReady(running))
}

// awaitReady waits until the kubelet answers through the API server, and pods can be scheduled on the node.
func (n *Node) awaitReady(c *cluster) error {
	return await(n.Name+" to be ready", func() error {
		path, node := "/api/v1/nodes/"+n.Name, corev1.Node{}
		if err := errors.Join(c.api.get(path+"/proxy/healthz", nil), c.api.get(path, &node)); err != nil {
			return err
		}
		ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		if !ready || len(node.Spec.Taints) > 0 {
			return fmt.Errorf("it has the taints %v and the conditions %v", node.Spec.Taints, node.Status.Conditions)
		}
		return nil
	})
}
