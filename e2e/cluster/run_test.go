//go:build linux

package cluster_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"sallyport/api"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
	"sallyport/internal/home"
	"sallyport/internal/localclient"
)

func evictThroughAPI(t *testing.T, h *lab.Home, p cluster.RunningPod) {
	t.Helper()
	body := h.WriteFile(t, p.Name+".json", fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, p.Name))
	cluster.Kubectl(t, "create", "--raw", "/api/v1/namespaces/"+p.Namespace+"/pods/"+p.Name+"/eviction", "-f", body).OK()
}

func TestRunFromALaptop(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t, lab.Unset("sandbox.runtime"))
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	evicted := h.Start(t, "run", "--runtime", "kubernetes", "--name", "evicted", "--", "sh", "-c", "echo begun; sleep 600")

	h.Run(t, "run", "--runtime", "kubernetes", "--allow", allowed.Name, "--",
		"sh", "-c", fmt.Sprintf("curl -fsS https://%s/; curl -s https://%s/; exit 7", allowed, unlisted)).WantCode(7).WantText("hello from", "1 refused in this run", "1x "+unlisted.Port(443))
	unlisted.WantSilence(t)

	evicted.Await("begun")
	evictThroughAPI(t, h, cluster.Pod(t, lab.Sandbox{Home: h, ID: "evicted"}))
	evicted.Wait().WantFailure().WantText("ended from outside (evicted)", "as by a drain")
	h.Run(t, "report", "evicted").OK().WantText("evicted; code")
	h.WantNothingLeft(t)
}

func TestWhatAPodCannotDoIsRefusedByName(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t)
	project := h.NewCheckout(t, "project")
	for command, want := range map[string]string{
		"run -v .:/src true":           "sandbox.mounts: the kubernetes runtime",
		"run --isolation gvisor true":  "sandbox.isolation: the kubernetes runtime",
		"run -d --restart always true": "restart: always: the kubernetes runtime",
		"run --copy . true":            "--copy: the kubernetes runtime",
		"agent claude":                 "the kubernetes runtime cannot run 'launcher agent'",
	} {
		project.Run(t, strings.Fields(command)...).WantFailure().WantText(want)
	}
	h.WantNothingLeft(t)

	h.WriteConfig(t, "peers.yaml", lab.Set("sandbox.ownership", map[string]string{"type": "redis", "redis_url": "unix:///nowhere"}))
	h.Run(t, "stop").OK()
	h.Run(t, "serve", "-c", "peers.yaml").WantFailure().WantText("sandbox.ownership: the kubernetes runtime")
	h.WriteConfig(t, "open.yaml", lab.Unset("sandbox.ownership"), lab.Set("sandbox.kubernetes.pod_template.spec.hostNetwork", true))
	h.Run(t, "serve", "-c", "open.yaml").WantFailure().WantText(`"hostNetwork" is not allowed`)
}

func TestCommandsOnAPodWithoutAClaim(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t)
	h.Run(t, "run", "-dt", "--name", "box", "--sudo", "--user", "1000", "--preset", "pip", "--", "bash", "-c", "echo on the screen; sleep 600").OK().WantText("the preset pip allows")
	s := lab.Sandbox{Home: h, ID: "box"}

	s.Sh(t, "sudo -n id -u; echo kept >/workspace/file").OK().WantStdout("0\n")
	h.Run(t, "output", s.ID).OK().WantText("on the screen")
	h.Start(t, "attach", s.ID).Await("on the screen")
	h.Run(t, "snapshot", "save", s.ID, "saved").OK()
	s.Sh(t, "rm /workspace/file").OK()
	h.Run(t, "snapshot", "restore", "saved", s.ID).OK()
	h.Run(t, "stop", s.ID).WantFailure().WantText("would lose the workspace", "sandbox.kubernetes.workspace")
	s.Sh(t, "cat /workspace/file").OK().WantStdout("kept\n")

	evictThroughAPI(t, h, cluster.Pod(t, s))
	lab.Eventually(t, "the cause in ls", func() bool { return strings.Contains(h.Run(t, "ls").Stdout, ", evicted") })
	h.Run(t, "ls", "--json").OK().WantText(`"exit_cause":"evicted"`, "as by a drain")
	s.Sh(t, "true").WantFailure().WantText("has stopped (evicted)", "cannot start again")
	h.Run(t, "start", s.ID).WantFailure().WantText("on no claim")
	h.Run(t, "ls").OK().WantText(", evicted")
}

func TestPrivateCopyInAPod(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t, workspaceOnAClaim)
	project := h.NewCheckout(t, "project")
	run := project.Start(t, "run", "--copy", ".", "--name", "work", "--", "sh", "-c", "echo early >>README; echo begun; until [ -e /tmp/go ]; do sleep 0.1; done; echo late >new")
	run.Await("begun")
	project.Run(t, "diff", "work").OK().WantText("+early")
	h.Run(t, "exec", "work", "--", "sh", "-c", "touch /tmp/go")
	run.Wait().OK().WantText("has work that is not applied")

	project.Run(t, "apply", "--unseen", "work").OK()
	if got := project.Read("README") + project.Read("new"); got != "hello\nearly\nlate\n" {
		t.Errorf("the checkout has %q", got)
	}
}

func TestServiceComesBackOnItsClaim(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t, workspaceOnAClaim)
	h.Run(t, "run", "-d", "--name", "service", "--restart", "always", "--", "sh", "-c", "echo started >>/workspace/starts; wc -l </workspace/starts; exec sleep 600").OK()
	lab.Eventually(t, "the first start", func() bool { return h.Run(t, "output", "service").Stdout == "1\n" })
	evictThroughAPI(t, h, cluster.Pod(t, lab.Sandbox{Home: h, ID: "service"}))
	lab.Eventually(t, "a second start", func() bool { return h.Run(t, "output", "service").Stdout == "2\n" })
}

func TestWarmPoolHandsOutARunningPod(t *testing.T) {
	t.Parallel()
	allowed := lab.NewHost(t, "allowed")
	h := cluster.NewHome(t, lab.Set("sandbox.warm_pool", 1), lab.Set("sandbox.network.allow_domains", []string{allowed.Name}))
	h.Run(t, "ls").OK()
	c, s := localclient.New(home.Dir(h.Dir)), lab.Sandbox{Home: h, ID: "asked"}
	ask := func() (made api.Sandbox) {
		lab.Check(t, c.Call(t.Context(), http.MethodPost, "/v1/sandboxes", map[string]string{"id": s.ID}, &made))
		return made
	}
	lab.Eventually(t, "a full pool", func() bool {
		body, err := c.Stream(t.Context(), http.MethodGet, "/metrics", nil)
		lab.Check(t, err)
		defer body.Close()
		metrics, _ := io.ReadAll(body)
		return strings.Contains(string(metrics), "sallyport_warm_sandboxes 1")
	})
	before := cluster.PodsIn(t, cluster.Namespace(h))
	first := ask()
	i := slices.IndexFunc(before, func(p corev1.Pod) bool { return p.Labels["sallyport.instance"] == first.Instance })
	if i < 0 {
		t.Fatalf("the sandbox %s has none of the %d pods that were there", first.Instance, len(before))
	}
	s.Sh(t, "curl -fsS https://%s/", allowed).OK().WantText("hello from")

	evictThroughAPI(t, h, cluster.RunningPod{Pod: before[i]})
	lab.Eventually(t, "its end", func() bool { return strings.Contains(h.Run(t, "ls").Stdout, "evicted") })
	if second := ask(); second.Instance == first.Instance || second.State != api.StateRunning {
		t.Errorf("asked for again, it is %+v", second)
	}
	h.Run(t, "rm", s.ID).OK()
	h.Run(t, "stop").OK()
	h.WantNothingLeft(t)
}
