package kubernetes

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/kubetest"
)

// taggedImage is what the nodes have under one name.
type taggedImage struct {
	mu         sync.Mutex
	id, answer string
	restless   bool     // each pod gets another image
	pods       []string // whom each has started as
}

func (n *taggedImage) set(id, answer string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.id, n.answer, n.pods = id, answer, nil
}

func (n *taggedImage) started() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(n.pods, " ")
}

func (n *taggedImage) hooks(g *rig) kubetest.Hooks {
	return kubetest.Hooks{
		Start: func(name string) {
			n.mu.Lock()
			defer n.mu.Unlock()
			c, as := g.server.Pod(name).Spec.Containers[0], "root"
			if c.SecurityContext.RunAsUser == nil && c.SecurityContext.RunAsGroup == nil && slices.Contains(c.Command, "--"+pod.OnlyAsRootFlag) {
				as = "image"
			}
			if n.pods = append(n.pods, as); n.restless {
				n.id += "0"
			}
			g.server.EditPod(name, func(p *corev1.Pod) {
				p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: c.Name, ImageID: n.id, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
			})
		},
		Exec: func(e kubetest.Exec) int {
			n.mu.Lock()
			defer n.mu.Unlock()
			if e.Container == pod.SandboxContainer && slices.Equal(e.Command, pod.UserArgs(e.Command[0])) {
				_, _ = io.WriteString(e.Stdout, n.answer)
			}
			return 0
		},
	}
}

func unlisted() runtime.Plan {
	p := planWith(ownClaim)
	p.Pod.Images = nil
	return p
}

func TestTheNodeTellsAnImagesUser(t *testing.T) {
	g, n := newRig(t), new(taggedImage)
	g.server.SetHooks(n.hooks(g))
	for _, step := range []struct{ what, id, answer, user, pods string }{
		{"root", "a", "0:0\n", "", "image"},
		{"root again", "a", "0:0\n", "", "image"},
		{"moved to a user", "b", "1000\n", "1000", "image root"},
		{"remembered", "b", "unasked", "1000", "root"},
		{"moved to another", "c", "7:8\n", "7:8", "root image root"},
		{"moved back", "b", "unasked", "1000", "root"},
		{"moved to root", "d", "0:0\n", "", "root image"},
		{"no id", "", "5\n", "5", "image root"},
		{"no id again", "", "6\n", "6", "image root"},
	} {
		g.restart(func() { n.set(step.id, step.answer) })
		p := unlisted()
		image, err := g.Create(g.ctx, p, quiet)
		g.check(err)
		if image.User != step.user || n.started() != step.pods {
			t.Errorf("%s: the user is %q, after pods as %q", step.what, image.User, n.started())
		}
		n.set(step.id, "unasked")
		g.check(g.Stop(g.ctx, p.Instance))
		if g.check(g.Start(g.ctx, p, quiet)); n.started() != "root" {
			t.Errorf("%s: it started again with pods as %q", step.what, n.started())
		}
		g.check(g.Remove(g.ctx, p.Instance))
		g.wantNothingLeft()
	}
}

func TestAnUnclearUserStartsNothing(t *testing.T) {
	g, n := newRig(t), new(taggedImage)
	g.server.SetHooks(n.hooks(g))
	for _, answer := range []string{"", "root\n", "0:0", "-1\n", "1\n0:0\n", "\x1b[2J\n", strings.Repeat("1", 1<<16)} {
		n.set("a", answer)
		_, err := g.Create(g.ctx, unlisted(), quiet)
		g.wantError(err, "not a user", "sandbox.kubernetes.images")
	}
}

func TestImagesThatKeepChangingEndAStart(t *testing.T) {
	g, n := newRig(t), &taggedImage{answer: "1000\n", restless: true}
	g.server.SetHooks(n.hooks(g))
	_, err := g.Create(g.ctx, unlisted(), quiet)
	g.wantError(err, "different images")
}

func TestAnAgentThatEndsBeforeItIsAskedSaysWhy(t *testing.T) {
	g := newRig(t)
	g.server.SetHooks(kubetest.Hooks{
		Exec: func(e kubetest.Exec) int { g.server.EditPod(e.Pod, exited(125, "Error")); return 137 },
		Log:  func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "no wall") },
	})
	_, err := g.Create(g.ctx, unlisted(), quiet)
	g.wantError(err, "code 125", "no wall")
}

func TestTheOldestUserIsForgotten(t *testing.T) {
	k := knownUsers{path: filepath.Join(t.TempDir(), "users")}
	var full []imageUser
	for i := range maxKnownUsers {
		full = append(full, imageUser{"app", strconv.Itoa(i), "1"})
	}
	data, _ := json.Marshal(full)
	if err := os.WriteFile(k.path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	k.remember(imageUser{"app", "new", "2"})
	if k.recall("app", "new") != "2" || k.recall("app", "0") != "1" || k.recall("app", full[len(full)-1].ID) != "" {
		t.Errorf("it has %v", k.read())
	}
}
