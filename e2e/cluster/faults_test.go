//go:build linux

package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sallyport/api"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
)

// neverEvicted lets a pod outlast its node's silence, however long that lasts.
var neverEvicted = lab.Set("sandbox.kubernetes.pod_template.spec.tolerations", []map[string]string{{"operator": "Exists"}})

// worker is a sandbox that has a file in its workspace, and a host that it may reach.
type worker struct {
	lab.Sandbox
	pod     cluster.RunningPod
	allowed lab.Host
}

// startWorker returns at once, so that several can start together. The result waits for the sandbox.
func startWorker(t *testing.T, h *lab.Home, flags ...string) func() *worker {
	w := &worker{Sandbox: lab.Sandbox{Home: h, ID: lab.Unique("worker")}, allowed: lab.NewHost(t, "allowed")}
	run := h.Start(t, slices.Concat([]string{"run", "-d", "--name", w.ID, "--allow", w.allowed.Name}, flags, []string{"--", "sleep", "600"})...)
	return func() *worker {
		t.Helper()
		run.Wait().OK()
		w.Sh(t, "echo %s >work", w.ID).OK()
		w.pod = cluster.Pod(t, w.Sandbox)
		return w
	}
}

// wantWorking waits for the launcher to reach the sandbox, and checks its file and its way out.
func (w *worker) wantWorking(t *testing.T) {
	t.Helper()
	var r lab.Result
	lab.Poll(func() bool {
		r = w.Sh(t, "cat work && curl -fsS https://%s/", w.allowed)
		return r.Code == 0
	})
	r.OK().WantText(w.ID, "hello from")
}

func (w *worker) wantSamePod(t *testing.T) {
	t.Helper()
	if now := cluster.Pod(t, w.Sandbox); now.UID != w.pod.UID {
		t.Error("the sandbox has another pod")
	}
}

// fetch needs neither the launcher nor the kubelet.
func (w *worker) fetch(t *testing.T, host lab.Host) lab.Result {
	t.Helper()
	return w.pod.ExecOnNode(t, "curl", "-fsS", "--max-time", "20", "http://"+host.Name+"/")
}

func (w *worker) described(t *testing.T) api.Sandbox {
	t.Helper()
	var all []api.Sandbox
	lab.Check(t, json.Unmarshal([]byte(w.Home.Run(t, "ls", "--json").OK().Stdout), &all))
	i := slices.IndexFunc(all, func(s api.Sandbox) bool { return s.ID == w.ID })
	if i < 0 {
		t.Fatalf("%s is not among %+v", w.ID, all)
	}
	return all[i]
}

func (w *worker) wantEnded(t *testing.T, cause, detail string) {
	t.Helper()
	lab.Eventually(t, "the sandbox to stop", func() bool { return w.described(t).State == api.StateStopped })
	if s := w.described(t); s.ExitCause != cause || !strings.Contains(s.ExitDetail, detail) {
		t.Errorf("it ended as %q (%s), want %q (%s)", s.ExitCause, s.ExitDetail, cause, detail)
	}
	w.Home.Run(t, "log", w.ID).OK().WantText(cause)
}

func (w *worker) startAgain(t *testing.T) {
	t.Helper()
	w.Home.Run(t, "start", w.ID).OK()
	w.wantWorking(t)
	old := w.pod
	if w.pod = cluster.Pod(t, w.Sandbox); w.pod.UID == old.UID {
		t.Error("the sandbox has its old pod")
	}
}

func endDaemon(t *testing.T, h *lab.Home, signal syscall.Signal) {
	t.Helper()
	pid := h.DaemonPID(t)
	lab.Check(t, syscall.Kill(pid, signal))
	lab.Eventually(t, "the daemon to end", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestASandboxOutlastsItsLauncherItsPodAndItsDatabase(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t, workspaceOnAClaim)
	w := startWorker(t, h)()

	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		endDaemon(t, h, signal)
		cluster.WantContained(t, w.pod)
		w.wantWorking(t)
		w.wantSamePod(t)
	}

	eviction := h.WriteFile(t, "eviction.json", fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, w.pod.Name))
	cluster.Kubectl(t, "create", "--raw", fmt.Sprintf("/api/v1/namespaces/%s/pods/%s/eviction", w.pod.Namespace, w.pod.Name), "-f", eviction).OK()
	w.wantEnded(t, "evicted", w.pod.Spec.NodeName)
	if log := h.Run(t, "log", w.ID).OK().Stdout; strings.Contains(log, " gap ") {
		t.Errorf("records were lost:\n%s", log)
	}
	w.startAgain(t)
	cluster.WantContained(t, w.pod)

	// With only its id left, the home finds an orphan, whose files it can read from the pod, and then from the claim alone.
	endDaemon(t, h, syscall.SIGKILL)
	for _, pattern := range []string{"state.db*", "pods"} {
		paths, _ := filepath.Glob(filepath.Join(h.Dir, pattern))
		for _, path := range paths {
			lab.Check(t, os.RemoveAll(path))
		}
	}
	lab.Eventually(t, "the orphan to be found", func() bool { return slices.Contains(h.List(t), w.ID) })
	lab.Eventually(t, "the orphan to lose its network", func() bool { return w.fetch(t, w.allowed).Code != 0 })
	wantSaved := func(name string) {
		t.Helper()
		saved := filepath.Join(h.Mkdir(t, name), "workspace")
		h.Run(t, "cp", w.ID+":/workspace", saved).OK()
		if work, err := os.ReadFile(filepath.Join(saved, "work")); string(work) != w.ID+"\n" {
			t.Errorf("%s has %q: %v", name, work, err)
		}
	}
	wantSaved("from-pod")
	h.Run(t, "cp", w.ID+":/workspace/none", "-").WantFailure().WantText("has no")
	cluster.Kubectl(t, "delete", "pod", "--namespace", w.pod.Namespace, w.pod.Name, "--grace-period=1").OK()
	wantSaved("from-claim")
	h.Run(t, "rm", w.ID).OK()
	h.WantNothingLeft(t)
}

// Its faults share their sandboxes, since no other test can run meanwhile.
func TestSandboxesOutlastTheirNodesFaults(t *testing.T) {
	node, revoked := cluster.Nodes[1], lab.NewHost(t, "revoked")
	shortLease := lab.Set("launcher.kubernetes.policy_lease", 5)
	awaitStaying := startWorker(t, cluster.NewHome(t, cluster.OnNode(node), neverEvicted, shortLease), "--allow", revoked.Name)
	awaitLost := startWorker(t, cluster.NewHome(t, cluster.OnNode(node), cluster.EvictedWithItsNode(), workspaceOnAClaim))
	staying, lost := awaitStaying(), awaitLost()

	// A partition closes no connection. The revocation cannot arrive, and the lease ends the network all the same.
	lab.Eventually(t, "the host to answer", func() bool { return staying.fetch(t, revoked).Code == 0 })
	node.Cut(t)
	if r := staying.Home.Run(t, "revoke", staying.ID, revoked.Name); r.Code != 0 {
		r.WantText("lease ends")
		lab.Eventually(t, "the lease to end", func() bool { return staying.fetch(t, staying.allowed).Code != 0 })
	}
	heard := len(revoked.Events(t))
	staying.fetch(t, revoked).WantFailure()
	cluster.WantContained(t, staying.pod)

	lost.wantEnded(t, "node_lost", node.Name)
	lost.Home.Run(t, "start", lost.ID).WantFailure().WantText("may still be writing", node.Name)
	stop := lost.Home.Start(t, "stop", lost.ID)
	if pods := cluster.PodsIn(t, lost.pod.Namespace); len(pods) != 1 || pods[0].UID != lost.pod.UID {
		t.Errorf("beside a pod that may be writing, the namespace has %d", len(pods))
	}
	if state := staying.described(t).State; state == api.StateStopped {
		t.Errorf("a sandbox whose node is only silent is %s", state)
	}
	stop.Wait().WantFailure().WantText("may still run", node.Name)
	node.Mend(t)
	lab.Eventually(t, "the node to end the old pod", func() bool { return len(cluster.PodsIn(t, lost.pod.Namespace)) == 0 })
	lost.startAgain(t)
	staying.wantWorking(t)

	node.KillKubelet(t)
	cluster.WantContained(t, staying.pod)
	node.StartKubelet(t)
	staying.wantWorking(t)
	staying.wantSamePod(t)
	staying.fetch(t, revoked).WantFailure()
	if events := revoked.Events(t); len(events) > heard {
		t.Errorf("the revoked host was reached: %+v", events[heard:])
	}
}

// The runtime recognises these by the cluster's own words.
func TestAPodThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	neverPulls := lab.Set("sandbox.kubernetes.pod_template.spec.containers", []map[string]string{{"name": "sandbox", "imagePullPolicy": "Never"}})
	h := cluster.NewHome(t, neverPulls)
	h.Run(t, "run", "--image", "localhost/none:1", "--", "true").WantFailure().WantText("cannot get an image", "localhost/none:1")
	h.Run(t, "run", "-v", "none:/data", "--", "true").WantFailure().WantText("no claim named none")
	h.WantNothingLeft(t)

	elsewhere := cluster.NewHome(t, lab.Set("launcher.kubernetes.namespace", cluster.Namespace(h)))
	elsewhere.Run(t, "run", "--", "true").WantFailure().WantText("needs the verb list on", cluster.Namespace(h))
}
