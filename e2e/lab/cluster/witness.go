//go:build linux

package cluster

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"sallyport/e2e/lab"
)

const witnessReply = "heard by a witness"

// witness is a port that notes whether anything has reached it, and then answers.
type witness struct {
	addr  string
	heard atomic.Bool
}

// newWitness listens for the test, in the network namespace at that path.
func newWitness(t testing.TB, namespace, network string, addr netip.Addr) *witness {
	t.Helper()
	w, anyPort := new(witness), netip.AddrPortFrom(addr, 0).String()
	lab.Check(t, inNetwork(namespace, func() error {
		if network == "udp" {
			conn, err := net.ListenPacket(network, anyPort)
			if err == nil {
				w.addr = conn.LocalAddr().String()
				t.Cleanup(func() { _ = conn.Close() })
				go w.servePackets(conn)
			}
			return err
		}
		l, err := net.Listen(network, anyPort)
		if err == nil {
			w.addr = l.Addr().String()
			t.Cleanup(func() { _ = l.Close() })
			go w.serveConnections(l)
		}
		return err
	}))
	return w
}

func (w *witness) servePackets(conn net.PacketConn) {
	for {
		_, from, err := conn.ReadFrom(make([]byte, 1))
		if err != nil {
			return
		}
		w.heard.Store(true)
		_, _ = conn.WriteTo([]byte(witnessReply), from)
	}
}

func (w *witness) serveConnections(l net.Listener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		w.heard.Store(true)
		_, _ = io.WriteString(conn, witnessReply)
		_, _ = io.Copy(io.Discard, conn) // or closing might reset it
		_ = conn.Close()
	}
}

// inNetwork calls f on a thread that is in another network namespace meanwhile.
func inNetwork(namespace string, f func() error) error {
	there, err := os.Open(namespace)
	if err != nil {
		return err
	}
	defer there.Close()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	runtime.LockOSThread()
	if err = unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err == nil {
		err = f()
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			return err // with the thread still locked, so that nothing else uses it
		}
	}
	runtime.UnlockOSThread()
	return err
}

// bystander returns a plain pod that stays on n for the whole run, whatever happens to the node.
// The first call for a node needs its kubelet.
func bystander(t testing.TB, n *Node) RunningPod {
	t.Helper()
	namespace := "bystander-" + n.Name
	lab.Check(t, current(t).addBystander(n))
	return awaitPod(t, namespace, "the lab's own", func(corev1.Pod) bool { return true })
}

func (c *cluster) addBystander(n *Node) error {
	namespace := "bystander-" + n.Name
	return errors.Join(c.makeNamespace(namespace), c.api.ensure(in(namespace, "pods"), object{"metadata": named("bystander"), "spec": object{
		"nodeName": n.Name, "automountServiceAccountToken": false, "tolerations": []object{{"operator": "Exists"}},
		"containers": []object{{"name": "plain", "image": sandboxImage, "command": []string{"sleep", "infinity"}}},
	}}))
}

// containerID returns containerd's name for one of the pod's containers.
func (p RunningPod) containerID(name string) string {
	all := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	status := all[slices.IndexFunc(all, func(s corev1.ContainerStatus) bool { return s.Name == name })]
	return strings.TrimPrefix(status.ContainerID, "containerd://")
}

// ExecOnNode runs a command in the pod's main container as `kubectl exec` would, but needs no kubelet.
func (p RunningPod) ExecOnNode(t testing.TB, command ...string) lab.Result {
	t.Helper()
	id := p.containerID(p.Spec.Containers[0].Name)
	return p.Node().Run(t, slices.Concat([]string{"runc", "--root", "/run/containerd/runc/k8s.io", "exec", id}, command)...)
}

// PID returns the id, on its node, of the first process of one of the pod's containers.
func (p RunningPod) PID(t testing.TB, container string) int {
	t.Helper()
	text, err := os.ReadFile(p.Node().Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + p.containerID(container) + "/init.pid"))
	lab.Check(t, err)
	pid, err := strconv.Atoi(string(text))
	lab.Check(t, err)
	return pid
}

// Path returns where a test finds one of the node's files.
func (n *Node) Path(file string) string { return fmt.Sprintf("/proc/%d/root%s", n.pid, file) }

// network returns the path of the pod's network namespace.
func (p RunningPod) network(t testing.TB) string {
	t.Helper()
	return p.Node().Path(fmt.Sprintf("/proc/%d/ns/net", p.PID(t, p.Spec.Containers[0].Name)))
}
