//go:build linux

package cluster_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"sallyport/e2e/conformance"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
	"sallyport/e2e/lab/cluster"
	"sallyport/e2e/lab/python"
	"sallyport/internal/config"
	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes"
)

var workspaceOnAClaim = lab.Set("sandbox.kubernetes.workspace.size", "1g")

func TestRuntimeConforms(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t, workspaceOnAClaim)
	rest, err := clientcmd.BuildConfigFromFlags("", cluster.KubeconfigOf(h))
	lab.Check(t, err)
	options := kubernetes.Options{REST: rest, Namespace: cluster.Namespace(h), HomeID: lab.Unique("home"), Home: h.Dir}
	open := func() runtime.Runtime {
		r := kubernetes.New(options)
		t.Cleanup(func() { _ = r.Close() })
		return r
	}
	conformance.RuntimeSharing(t, h, open, func(t *testing.T) (config.Mount, string) {
		claim, dir := cluster.NewClaim(t, cluster.Namespace(h))
		return config.Mount{Volume: claim}, dir
	})
}

func TestModesConform(t *testing.T) {
	t.Parallel()
	conformance.Modes(t)
}

func TestOrphansConform(t *testing.T) {
	t.Parallel()
	conformance.Orphans(t)
}

func TestFeaturesConform(t *testing.T) {
	t.Parallel()
	conformance.Features(t, podOperator{})
}

func TestRecoveryConforms(t *testing.T) {
	t.Parallel()
	conformance.Recovery(t, podOperator{}, workspaceOnAClaim)
}

func TestWorkspaceOutlivesItsPod(t *testing.T) {
	t.Parallel()
	conformance.LastingWorkspace(t, podOperator{}, workspaceOnAClaim)
}

func TestLimitsConform(t *testing.T) {
	t.Parallel()
	conformance.Limits(t, podOperator{})
}

func TestAIOClientReachesAPod(t *testing.T) {
	t.Parallel()
	conformance.AIO(t)
}

func TestGoExamplesRunInPods(t *testing.T) {
	t.Parallel()
	conformance.GoExamples(t)
}

// The async classes differ only on the caller's side, and TestGoExamplesRunInPods has a caller that is killed.
func TestPythonDrivesPods(t *testing.T) {
	t.Parallel()
	python.NewSDKHome(t, pythonPackages).Pytest(t, python.SDKTests, "-k", "blocking and not test_lifetime and not large")
}

func TestPageReleasesAPodsConnection(t *testing.T) {
	t.Parallel()
	h, asked := cluster.NewHome(t, lab.Set("sandbox.network.approval_timeout", 600)), lab.NewHost(t, "asked")
	s, page := h.NewSandbox(t), browser.Open(t, h)
	page.AwaitText("#link", "Connected")
	held, row := h.Start(t, "exec", s.ID, "--", "curl", "-sS", "https://"+asked.Name), fmt.Sprintf(`.prompt[data-host="%s"]`, asked)
	page.AwaitText(row, "1 waiting")
	asked.WantSilence(t)

	page.Click(row+" button", "Allow")
	held.Wait().OK().WantText("hello from " + asked.Name)
}

// podOperator is a conformance.Operator.
type podOperator struct{}

// process returns the id, on the pod's node, of the process that has a role.
func (podOperator) process(t *testing.T, p cluster.RunningPod, role string) (pid string) {
	t.Helper()
	container := p.Status.InitContainerStatuses[0]
	if role == pod.SandboxContainer {
		container = p.Status.ContainerStatuses[0]
	}
	script := "cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/" + strings.TrimPrefix(container.ContainerID, "containerd://") + "/init.pid"
	if role == "sidecar" { // the keeper's one child
		script = "cat /proc/$(" + script + ")/task/*/children"
	}
	lab.Eventually(t, "one "+role, func() bool {
		pid = strings.TrimSpace(p.Node().Run(t, "sh", "-c", script).Stdout)
		return len(strings.Fields(pid)) == 1
	})
	return pid
}

func (o podOperator) Kill(t *testing.T, s lab.Sandbox, role string) {
	t.Helper()
	p := cluster.Pod(t, s)
	p.Node().Run(t, "sh", "-ec", `kill -KILL $0; while [ -e /proc/$0 ]; do sleep 0.02; done`, o.process(t, p, role)).OK()
}

func (podOperator) Stop(t *testing.T, s lab.Sandbox) {
	t.Helper()
	p := cluster.Pod(t, s)
	cluster.Kubectl(t, "delete", "pod", "--namespace", p.Namespace, p.Name, "--wait=false").OK()
}

func (podOperator) Discard(t *testing.T, s lab.Sandbox) {
	t.Helper()
	p := cluster.Pod(t, s)
	cluster.Kubectl(t, "delete", "pod", "--namespace", p.Namespace, p.Name, "--grace-period=1").OK()
}

func (o podOperator) Status(t *testing.T, s lab.Sandbox, role string) string {
	t.Helper()
	p := cluster.Pod(t, s)
	return p.Node().Run(t, "cat", "/proc/"+o.process(t, p, role)+"/status").OK().Stdout
}

func (podOperator) Describe(t *testing.T, s lab.Sandbox) (all string) {
	t.Helper()
	for _, resource := range []string{"pods", "secrets", "configmaps", "events"} {
		var list json.RawMessage
		cluster.Get(t, "/api/v1/namespaces/"+cluster.Namespace(s.Home)+"/"+resource, &list)
		all += string(list)
	}
	return all
}

func (podOperator) CPUs(t *testing.T, s lab.Sandbox) float64 {
	t.Helper()
	return float64(cluster.Pod(t, s).Spec.Containers[0].Resources.Limits.Cpu().MilliValue()) / 1000
}
