package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/kubetest"
	"sallyport/internal/runtime/kubernetes/podspec"
)

// rig is a Runtime and the server that it speaks to.
type rig struct {
	*Runtime
	t      *testing.T
	ctx    context.Context // catches a hang
	server *kubetest.Server
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	g := &rig{t: t, ctx: ctx, server: kubetest.New(t)}
	g.open(t.TempDir())
	return g
}

func (g *rig) open(home string) {
	r := New(Options{REST: g.server.Config(), Namespace: kubetest.Namespace, HomeID: "ours", Home: home})
	g.t.Cleanup(func() { _ = r.Close() })
	g.Runtime = r
}

// restart does something while no launcher runs, and then starts the next.
func (g *rig) restart(meanwhile func()) {
	g.check(g.Close())
	meanwhile()
	g.open(g.opts.Home)
}

// loseRecords is restart with a home that has only its id left.
func (g *rig) loseRecords() {
	g.check(g.Close())
	g.open(g.t.TempDir())
}

var (
	noClaim   = runtime.PodWorkspace{}
	ownClaim  = runtime.PodWorkspace{Size: 1 << 30}
	userClaim = runtime.PodWorkspace{Claim: "data", SubPath: "thread"}
)

func planWith(workspace runtime.PodWorkspace) runtime.Plan {
	const image = "localhost/made-up:1"
	return runtime.Plan{
		ID: "box", Instance: runtime.NewInstance(), NamePrefix: "sallyport", Unused: true, Image: image, SidecarArgs: []string{"--first"},
		Pod: runtime.Pod{Workspace: workspace, Images: []runtime.ImageSettings{{Name: image}}},
	}
}

func quiet(runtime.Progress) {}

// create returns the plan and the pod's name.
func (g *rig) create(workspace runtime.PodWorkspace) (runtime.Plan, string) {
	g.t.Helper()
	if workspace.Claim != "" {
		g.server.Add(kubetest.Claims, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: workspace.Claim}})
	}
	p := planWith(workspace)
	_, err := g.Create(g.ctx, p, quiet)
	g.check(err)
	return p, podspec.PodName(p)
}

func (g *rig) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

// wantError checks that err says each of texts, and does not say that the sandbox is gone.
func (g *rig) wantError(err error, texts ...string) {
	g.t.Helper()
	if err == nil || errors.Is(err, errkind.Gone) {
		g.t.Fatalf("got %v, want an error with %q", err, texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			g.t.Errorf("%q lacks %q", err, text)
		}
	}
}

func (g *rig) instance(p runtime.Plan) (runtime.Instance, bool) {
	g.t.Helper()
	all, err := g.List(g.ctx)
	g.check(err)
	i, listed := all[p.Instance]
	return i, listed
}

func (g *rig) exit(p runtime.Plan) runtime.Exit {
	g.t.Helper()
	exit, err := g.Wait(g.ctx, p.Instance)
	g.check(err)
	return exit
}

func (g *rig) until(what string, done func() bool) {
	g.t.Helper()
	for !done() {
		if g.ctx.Err() != nil {
			g.t.Fatal("gave up waiting for", what)
		}
		time.Sleep(time.Millisecond)
	}
}

// edit changes a pod, and waits for the mirror to have that.
func (g *rig) edit(p runtime.Plan, edits ...func(*corev1.Pod)) {
	g.t.Helper()
	name := podspec.PodName(p)
	g.server.EditPod(name, func(pod *corev1.Pod) {
		for _, edit := range edits {
			edit(pod)
		}
	})
	version := parseVersion(g.server.Pod(name).ResourceVersion)
	g.until("the watch", func() bool {
		found, _ := g.mirror.look(p.Instance)
		return found.pod != nil && found.pod.version >= version
	})
}

// briefly is for a call that must not return by itself.
func (g *rig) briefly() context.Context {
	ctx, cancel := context.WithTimeout(g.ctx, 50*time.Millisecond)
	g.t.Cleanup(cancel)
	return ctx
}

// refusing has the server fail the requests that match.
func refusing(err *apierrors.StatusError, match func(*http.Request) bool) kubetest.Hooks {
	return kubetest.Hooks{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if match(r) {
			kubetest.Fail(w, err)
			return true
		}
		return false
	}}
}

func every(*http.Request) bool { return true }

// slowKubelet never confirms the end of a pod.
var slowKubelet = kubetest.Hooks{End: func(string) {}}

func deleting(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }

func nodeSilent(p *corev1.Pod) { p.Status.Conditions[0].Status = corev1.ConditionFalse }

func failed(reason, message string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Status.Phase, p.Status.Reason, p.Status.Message = corev1.PodFailed, reason, message
	}
}

func disrupted(reason, message string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message})
	}
}

func exited(code int32, reason string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: code, Reason: reason, Message: "written by the sandbox", StartedAt: metav1.Now(), FinishedAt: metav1.Now(),
		}}
	}
}

func keeperDied(p *corev1.Pod) {
	p.Status.InitContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}}
}
