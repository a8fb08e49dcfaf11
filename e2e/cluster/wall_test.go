//go:build linux

package cluster_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
	"sallyport/internal/link"
	"sallyport/internal/pod"
)

func TestPodReachesOnlyItsProxy(t *testing.T) {
	t.Parallel()
	for _, n := range cluster.Nodes {
		t.Run(n.Plugin, func(t *testing.T) {
			t.Parallel()
			h, allowed, later := cluster.NewHome(t, cluster.OnNode(n)), lab.NewHost(t, "allowed"), lab.NewHost(t, "later")
			first := cluster.NewProbe(t)
			s := runDetached(t, h, slices.Concat([]string{"--allow", allowed.Name, "--allow", later.Name, "--user", "root", "--",
				"bash", "-c", `"$@" >/tmp/part; mv /tmp/part /tmp/probe; exec sleep infinity`, "-"}, first.Command())...)
			p := cluster.Pod(t, s)
			cluster.WantControlReachesAll(t, n)

			t.Run("from its command", func(t *testing.T) {
				first.WantNothingReached(t, s.Sh(t, "until cat /tmp/probe 2>/dev/null; do sleep 0.1; done").OK().Stdout)
				s.Sh(t, "id -u; curl -fsS https://%s/", allowed).OK().WantText("0\nhello from")
				if asked := slices.Compact(cluster.Lookups(t, allowed.Name)); !slices.Equal(asked, []string{allowed.Name}) {
					t.Errorf("the proxy asked the cluster's DNS for %q", asked)
				}
			})
			t.Run("from its container's first instruction", func(t *testing.T) {
				probe := cluster.NewProbe(t)
				twin := copyPod(t, p, func(spec *corev1.PodSpec) { spec.Containers[0].Command = probe.Command() })
				twin.awaitEnd(t, pod.SandboxContainer)
				probe.WantNothingReached(t, cluster.Kubectl(t, "logs", "--namespace", twin.namespace, twin.name, "--container", pod.SandboxContainer).OK().Stdout)
			})
			t.Run("from kubectl exec", func(t *testing.T) {
				probe := cluster.NewProbe(t)
				probe.WantNothingReached(t, p.Exec(t, pod.SandboxContainer, probe.Command()...).OK().Stdout)
			})
			t.Run("its commands can make no vsock", func(t *testing.T) {
				s.Sh(t, "python3 -c '%s'", refusedCalls).OK().WantStdout("EPERM\nENOSYS\nEPERM\n")
			})
			t.Run("nothing is shared with the keeper", func(t *testing.T) { wantNothingShared(t, p) })
			t.Run("the keeper has no privilege", func(t *testing.T) { wantKeeperConfined(t, p) })

			t.Run("with the proxy killed", func(t *testing.T) {
				h.Run(t, "stop").OK() // or the daemon would give the next proxy a policy
				killed := proxyPID(t, p)
				n.Run(t, "sh", "-c", "kill -KILL "+killed).OK()
				lab.Eventually(t, "another proxy", func() bool { return proxyPID(t, p) != killed })
				cluster.WantReachesNothing(t, p)
				p.Sh(t, "curl -fsS -m 30 http://%s/", later).WantFailure()
				later.WantSilence(t)
				lab.Eventually(t, "the launcher to give it the policy", func() bool { return s.Sh(t, "curl -fsS https://%s/", allowed).Code == 0 })
			})
			t.Run("with the keeper killed", func(t *testing.T) {
				h.Run(t, "stop").OK() // or the daemon would end the sandbox
				n.Run(t, "sh", "-c", fmt.Sprint("kill -KILL ", p.PID(t, pod.KeeperContainer))).OK()
				cluster.WantReachesNothing(t, p)
				podRef{p.Namespace, p.Name}.awaitReason(t, pod.KeeperContainer, "the sandbox needs a new pod")
				cluster.WantReachesNothing(t, p)
				p.Sh(t, "curl -fsS -m 30 http://%s/", later).WantFailure()
				later.WantSilence(t)
			})
		})
	}
}

// refusedCalls prints the errors of a vsock, an io_uring and a user namespace. It connects to nothing.
const refusedCalls = `
import ctypes, errno, socket
c = ctypes.CDLL(None, use_errno=True)
for call, *args in (c.socket, socket.AF_VSOCK, socket.SOCK_STREAM, 0), (c.syscall, 425, 1, None), (c.unshare, 0x10000000):
    print(errno.errorcode[ctypes.get_errno()] if call(*args) < 0 else "made")`

// runDetached is Home.NewSandbox with a command of the test's own.
func runDetached(t *testing.T, h *lab.Home, args ...string) lab.Sandbox {
	t.Helper()
	return lab.Sandbox{Home: h, ID: strings.TrimSpace(h.Run(t, append([]string{"run", "-d"}, args...)...).OK().Stdout)}
}

// proxyPID waits for the keeper to have a child, and returns its id on the node.
func proxyPID(t *testing.T, p cluster.RunningPod) (pid string) {
	t.Helper()
	lab.Eventually(t, "a proxy", func() bool {
		script := fmt.Sprintf(`cd /proc; grep -lsx 'PPid:.%d' [0-9]*/status`, p.PID(t, pod.KeeperContainer))
		pid, _, _ = strings.Cut(p.Node().Run(t, "sh", "-c", script).Stdout, "/")
		return pid != ""
	})
	return pid
}

func wantNothingShared(t *testing.T, p cluster.RunningPod) {
	p.Sh(t, `
		grep -F @ /proc/net/unix
		grep -als 'pod-[k]eeper\|in-[p]od' /proc/[0-9]*/cmdline
		grep -F %s /proc/self/mountinfo
		find /dev/shm /dev/mqueue -mindepth 1
		tail -qn +2 /proc/sysvipc/*
		find /.sandbox-agent-* ! -type f ! -type d
		touch /.sandbox-agent-*/sandbox-agent 2>/dev/null && echo the agent is writable
		echo '# by the sandbox' | tee -a /etc/resolv.conf /etc/hosts >/dev/null`, pod.KeeperVolume).OK().WantStdout("")
	for _, name := range []string{"resolv.conf", "hosts"} {
		text, err := os.ReadFile(p.Node().Path("/proc/" + proxyPID(t, p) + "/root/etc/" + name))
		if err != nil || strings.Contains(string(text), "by the sandbox") {
			t.Errorf("the proxy's %s is %q (%v)", name, text, err)
		}
	}
}

func wantKeeperConfined(t *testing.T, p cluster.RunningPod) {
	proxy := proxyPID(t, p)
	const none = "\t0000000000000000\n"
	for _, pid := range []string{strconv.Itoa(p.PID(t, pod.KeeperContainer)), proxy} {
		threads, _ := filepath.Glob(p.Node().Path("/proc/" + pid + "/task/*/status"))
		if len(threads) < 2 {
			t.Errorf("the process %s has the threads %q", pid, threads)
		}
		for _, thread := range threads {
			status, err := os.ReadFile(thread)
			lab.Check(t, err)
			for _, want := range []string{"CapInh:" + none, "CapPrm:" + none, "CapBnd:" + none, "CapAmb:" + none, "NoNewPrivs:\t1\n", "Seccomp:\t2\n"} {
				if !strings.Contains(string(status), want) {
					t.Errorf("%s lacks %q", thread, want)
				}
			}
			if root := regexp.MustCompile(`(?m)^(Uid|Gid|Groups):.*\b0\b`).Find(status); root != nil {
				t.Errorf("%s has %s", thread, root)
			}
		}
	}
	// Otherwise a proxy that ran out of memory could take the keeper with it.
	limits, err := os.ReadFile(p.Node().Path("/proc/" + proxy + "/limits"))
	if !regexp.MustCompile(fmt.Sprintf(`Max data size +%d +%[1]d `, pod.ProxyMemoryLimit)).Match(limits) {
		t.Errorf("the proxy's limits are (%v):\n%s", err, limits)
	}
}

func TestPodsOwnPortsAreClosed(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t, lab.Set("sandbox.network.allow_private", []string{cluster.Pods.String()}))
	s := runDetached(t, h, "--mode", "open", "--", "python3", "-m", "http.server", "8000")
	p := cluster.Pod(t, s)
	s.Sh(t, "curl -fsS --retry 60 --retry-delay 1 --retry-connrefused --noproxy '*' localhost:8000").OK()

	t.Run("to its proxy", func(t *testing.T) {
		s.Sh(t, "curl -sS %s:8000", p.Addr()).WantText("the proxy's own")
	})
	t.Run("while only full names of the cluster resolve", func(t *testing.T) {
		s.Sh(t, "getent ahostsv4 kubernetes.default.svc.cluster.local").OK()
		for _, short := range []string{"kubernetes.default", "kubernetes.default.svc"} {
			s.Sh(t, "getent ahostsv4 %s", short).WantFailure()
		}
	})
	t.Run("to its node", func(t *testing.T) {
		for _, port := range []int{8000, link.AgentPort, link.TransparentPort, link.ExplicitPort} {
			p.Node().Run(t, "bash", "-c", fmt.Sprintf("exec 3<>/dev/tcp/%s/%d", p.Addr(), port)).WantFailure().WantText("refused")
		}
	})
	t.Run("to kubectl port-forward, but for the sandbox's own", func(t *testing.T) {
		forward := cluster.StartKubectl(t, "port-forward", "--namespace", p.Namespace, "--address", "127.0.0.1", p.Name, ":8000", fmt.Sprint(":", link.AgentPort))
		get := func(port int) string {
			forward.Await(fmt.Sprint("-> ", port))
			conn, err := net.Dial("tcp", regexp.MustCompile(fmt.Sprintf(`(\S+) -> %d`, port)).FindStringSubmatch(forward.Output().Stdout)[1])
			lab.Check(t, err)
			defer conn.Close()
			_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
			reply, _ := io.ReadAll(conn)
			return string(reply)
		}
		if reply := get(8000); !strings.Contains(reply, "Directory listing") {
			t.Errorf("the sandbox's server answered %q", reply)
		}
		if reply := get(link.AgentPort); reply != "" {
			t.Errorf("the agent answered %q", reply)
		}
		forward.AwaitStderr("connection refused")
	})
}

func TestKeeperEndsAndReplacesItsProxyOnOrder(t *testing.T) {
	t.Parallel()
	h, host := cluster.NewHome(t), lab.NewHost(t, "allowed")
	p := cluster.Pod(t, h.NewSandbox(t, "--allow", host.Name))
	h.Run(t, "stop").OK() // so that only the test gives orders
	order := func(command []string) lab.Result { return p.Exec(t, pod.KeeperContainer, command...) }
	old := proxyPID(t, p)

	order(pod.UnlinkArgs()).OK()
	if _, err := os.Stat(p.Node().Path("/proc/" + old)); err == nil {
		t.Error("the proxy has outlived its unlink")
	}
	order(pod.BridgeArgs()).WantCode(1).WantText("has no proxy")
	order(pod.RelinkArgs([]string{pod.KeeperCommand})).WantCode(1).WantText("not the arguments of a sidecar")
	order(pod.RelinkArgs([]string{"sidecar", "--unknown"})).WantCode(1).WantText("the proxy did not start")
	order(pod.RelinkArgs([]string{"sidecar", "--dns-rate=7"})).OK()
	if args, err := os.ReadFile(p.Node().Path("/proc/" + proxyPID(t, p) + "/cmdline")); !strings.Contains(string(args), "--dns-rate=7") {
		t.Errorf("the new proxy is %q (%v)", args, err)
	}
	p.Sh(t, "curl -fsS http://%s/", host).WantFailure()
	host.WantSilence(t)
}

func TestNothingRunsInAPodWithoutItsWall(t *testing.T) {
	t.Parallel()
	p := cluster.Pod(t, cluster.NewHome(t).NewSandbox(t))

	failed := copyPod(t, p, func(spec *corev1.PodSpec) {
		rights := spec.InitContainers[0].SecurityContext.Capabilities
		rights.Add = slices.DeleteFunc(rights.Add, func(c corev1.Capability) bool { return c == "SYS_ADMIN" })
	})
	absent := copyPod(t, p, func(spec *corev1.PodSpec) {
		sandbox := &spec.Containers[0]
		sandbox.Image, sandbox.Command[0], sandbox.VolumeMounts = spec.InitContainers[0].Image, pod.AgentProgram, nil
		spec.InitContainers = nil
	})
	shared := copyPod(t, p, func(spec *corev1.PodSpec) {
		spec.Containers[0].VolumeMounts = withoutMount(spec.Containers[0].VolumeMounts, "/etc/resolv.conf")
	})

	absent.awaitReason(t, pod.SandboxContainer, `nothing was run: the sandbox would have the network interface "eth0"`)
	shared.awaitReason(t, pod.SandboxContainer, "nothing was run: the sandbox would not have its own /etc/resolv.conf")
	lab.Eventually(t, "the kubelet to try one container or the other", func() bool {
		return failed.status(t, pod.KeeperContainer).RestartCount > 0 || failed.status(t, pod.SandboxContainer).State.Terminated != nil
	})
	failed.awaitReason(t, pod.KeeperContainer, "the keeper needs SYS_ADMIN")
	if state := failed.status(t, pod.SandboxContainer).State; state.Running != nil || state.Terminated != nil && state.Terminated.Reason != "StartError" {
		t.Errorf("the sandbox's container ran: %+v", state)
	}
}

func withoutMount(mounts []corev1.VolumeMount, path string) []corev1.VolumeMount {
	return slices.DeleteFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == path })
}

func TestPodsLastRecordsArrive(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"exit", "deletion"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			h, host := cluster.NewHome(t), lab.NewHost(t, "allowed")
			// A connection gets its record when it ends, which this one does with the sandbox.
			s := runDetached(t, h, "--allow", host.Port(7000), "--", "bash", "-c", fmt.Sprintf(
				`trap 'exit 0' TERM; exec 3<>/dev/tcp/%s/7000; echo last >&3; read -r <&3; touch /tmp/ready; sleep infinity & wait`, host))
			p := cluster.Pod(t, s)
			s.Sh(t, "until [ -e /tmp/ready ]; do sleep 0.1; done").OK()
			if end == "exit" {
				p.Node().Run(t, "sh", "-c", fmt.Sprint("kill -TERM ", p.PID(t, pod.SandboxContainer))).OK()
			} else {
				cluster.Kubectl(t, "delete", "pod", "--namespace", p.Namespace, p.Name, "--wait=false").OK()
			}
			lab.Eventually(t, "the record of its exit", func() bool { return h.Run(t, "log", s.ID, "--json", "--kind", "exit").OK().Stdout != "" })
			log := h.Run(t, "log", s.ID, "--json").OK().WantText(host.Name, `"bytes_up":5,`)
			if strings.Contains(log.Stdout, `"kind":"gap"`) || strings.Contains(log.Stdout, "end_unknown") {
				t.Errorf("the log is incomplete:\n%s", log)
			}
		})
	}
}

// podRef is a pod that need not be running.
type podRef struct{ namespace, name string }

// copyPod starts a pod like the launcher's, but for a change, where no launcher looks.
func copyPod(t *testing.T, original cluster.RunningPod, change func(*corev1.PodSpec)) podRef {
	t.Helper()
	twin := corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.NewNamespace(t), Name: "copy"},
		Spec:       *original.Spec.DeepCopy(),
	}
	twin.Spec.Containers[0].TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	change(&twin.Spec)
	manifest, err := json.Marshal(twin)
	lab.Check(t, err)
	cluster.Apply(t, string(manifest)).OK()
	return podRef{twin.Namespace, twin.Name}
}

func (r podRef) status(t *testing.T, container string) corev1.ContainerStatus {
	t.Helper()
	var p corev1.Pod
	cluster.Get(t, "/api/v1/namespaces/"+r.namespace+"/pods/"+r.name, &p)
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func (r podRef) awaitEnd(t *testing.T, container string) {
	t.Helper()
	lab.Eventually(t, container+" to end", func() bool { return r.status(t, container).State.Terminated != nil })
}

// awaitReason waits for a container to fail with a message that contains text.
func (r podRef) awaitReason(t *testing.T, container, text string) {
	t.Helper()
	lab.Eventually(t, container+" to fail with "+text, func() bool {
		status := r.status(t, container)
		return slices.ContainsFunc([]*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated}, func(end *corev1.ContainerStateTerminated) bool {
			return end != nil && end.ExitCode != 0 && strings.Contains(end.Message, text)
		})
	})
}
