package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/kubetest"
	"sallyport/internal/runtime/kubernetes/podspec"
)

var sandboxStarted = corev1.Event{Type: "Normal", Reason: "Started", InvolvedObject: corev1.ObjectReference{FieldPath: "spec.containers{sandbox}"}}

const noUserNamespaces = `the handler "" does not support user namespaces`

func waiting(container, reason, message string) func(*kubetest.Server, string) {
	return func(s *kubetest.Server, name string) {
		s.EditPod(name, func(p *corev1.Pod) {
			status := []corev1.ContainerStatus{{Name: container, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}}
			if p.Status.InitContainerStatuses = status; container == pod.SandboxContainer {
				p.Status.ContainerStatuses = status
				p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: pod.KeeperContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
			}
		})
	}
}

func warning(reason, message string) func(*kubetest.Server, string) {
	return func(s *kubetest.Server, name string) {
		s.Tell(name, corev1.Event{Type: "Warning", Reason: reason, Message: message})
	}
}

func TestAPodThatCannotStartSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		kubelet func(*kubetest.Server, string)
		want    []string
	}{
		"no room": {func(s *kubetest.Server, name string) {
			s.EditPod(name, func(p *corev1.Pod) {
				p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "2 Insufficient cpu."}}
			})
		}, []string{"after", "has no node", "Insufficient cpu"}},
		"no image":       {waiting("sandbox", "ErrImagePull", "not found"), []string{"not found", "imagePullSecrets"}},
		"no proxy image": {waiting("keeper", "ErrImagePull", "not found"), []string{"proxy_image"}},
		"busy kubelet":   {waiting("sandbox", "ErrImagePull", "pull QPS exceeded"), []string{"after", "QPS"}},
		"no mount":       {warning("FailedMount", "timed out"), []string{"after", "cannot mount a volume: timed out"}},
		"no network":     {warning("FailedCreatePodSandBox", "no addresses"), []string{"no addresses"}},
		"deleted":        {func(s *kubetest.Server, name string) { s.Remove(kubetest.Pods, name) }, []string{"deleted while it started"}},
		"rejected":       {func(s *kubetest.Server, name string) { s.EditPod(name, failed("OutOfpods", "no room")) }, []string{"OutOfpods: no room"}},
		"no wall": {func(s *kubetest.Server, name string) {
			s.HoldWatches()
			s.Run(name)
			s.EditPod(name, exited(125, "Error"))
			s.CutWatches()
		}, []string{"code 125", "the agent's words"}},
		// An image can put these words in the message, as its working directory.
		"a registry's words": {warning("Failed", "Failed to pull image: "+noUserNamespaces), []string{"cannot get an image"}},
		"an image's words":   {waiting("sandbox", "CreateContainerError", noUserNamespaces), []string{"host_users"}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.patience.trouble = 10 * time.Millisecond
			g.server.SetHooks(kubetest.Hooks{
				Start: func(name string) { c.kubelet(g.server, name) },
				Log:   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("the agent's words\n")) },
			})
			p := planWith(ownClaim)
			_, err := g.Create(g.ctx, p, quiet)
			g.wantError(err, c.want...)
			if g.lacksUserNamespaces() {
				t.Error("later pods will have no user namespace")
			}
			g.check(g.Remove(g.ctx, p.Instance))
			g.wantNothingLeft()
		})
	}
}

func (g *rig) wantNothingLeft() {
	g.t.Helper()
	all, err := g.List(g.ctx)
	g.check(err)
	if left := slices.Concat(g.server.Names(kubetest.Pods), g.server.Names(kubetest.Claims)); len(left) > 0 || len(all) > 0 {
		g.t.Errorf("the cluster has %q, and the runtime %+v", left, all)
	}
}

func TestAStartThatGetsNoFurtherEnds(t *testing.T) {
	g := newRig(t)
	g.patience.step = 10 * time.Millisecond
	g.server.SetHooks(kubetest.Hooks{Start: func(string) {}})
	_, err := g.Create(g.ctx, planWith(noClaim), quiet)
	g.wantError(err, "no further")
}

func TestAPullIsShownAndCanBeCutShort(t *testing.T) {
	g := newRig(t)
	g.server.SetHooks(kubetest.Hooks{Start: func(name string) {
		g.server.Tell(name, corev1.Event{Type: "Normal", Reason: "Pulling", Message: `Pulling image "big"`})
	}})
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	p := planWith(noClaim)
	_, err := g.Create(ctx, p, func(step runtime.Progress) {
		if strings.Contains(step.Note, `"big"`) {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Create gave %v", err)
	}
	g.check(g.Remove(g.ctx, p.Instance))
	g.wantNothingLeft()
}

func TestRemoveFindsAPodWhoseReplyWasLost(t *testing.T) {
	g := newRig(t)
	g.check(g.connect(g.ctx))
	g.server.HoldWatches()
	p := planWith(ownClaim)
	g.server.SetHooks(refusing(apierrors.NewInternalError(errors.New("lost")), func(r *http.Request) bool {
		made, _ := podspec.Build(p, g.specOptions())
		return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pods") && g.server.Add(kubetest.Pods, made)
	}))
	_, err := g.Create(g.ctx, p, quiet)
	g.wantError(err, "lost")
	g.check(g.Remove(g.ctx, p.Instance))
	g.wantNothingLeft()
}

func TestAPodThatAdmissionChangedIsDeletedAtOnce(t *testing.T) {
	for want, admit := range map[string]func(*corev1.Pod){
		"container": func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "mesh"}) },
		"labels":    func(p *corev1.Pod) { p.Labels = nil },
	} {
		t.Run(want, func(t *testing.T) {
			g := newRig(t)
			g.server.SetHooks(kubetest.Hooks{Admit: admit})
			_, err := g.Create(g.ctx, planWith(noClaim), quiet)
			g.wantError(err, want)
			if left := g.server.Names(kubetest.Pods); len(left) > 0 {
				t.Errorf("%q is left", left)
			}
		})
	}
}

func TestAMissingClaimIsNamed(t *testing.T) {
	g := newRig(t)
	_, err := g.Create(g.ctx, planWith(userClaim), quiet)
	g.wantError(err, "no claim named data")
}

func TestANodeWithoutUserNamespacesIsTriedOnce(t *testing.T) {
	g := newRig(t)
	var refused atomic.Int32
	g.server.SetHooks(kubetest.Hooks{Start: func(name string) {
		if g.server.Pod(name).Spec.HostUsers == nil {
			g.server.Run(name)
		} else {
			refused.Add(1)
			warning("FailedCreatePodSandBox", noUserNamespaces)(g.server, name)
		}
	}})
	var notes string
	_, err := g.Create(g.ctx, planWith(noClaim), func(step runtime.Progress) { notes += step.Note })
	g.check(err)
	g.restart(func() {})
	if g.create(noClaim); refused.Load() != 1 || !strings.Contains(notes, "user namespace") {
		t.Errorf("%d pods were refused, and the notes are %q", refused.Load(), notes)
	}
	insisting := planWith(noClaim)
	insisting.Pod.HostUsers = runtime.HostUsersFalse
	_, err = g.Create(g.ctx, insisting, quiet)
	g.wantError(err, "cannot have a user namespace")
}

func TestStartNeedsAClaim(t *testing.T) {
	g := newRig(t)
	p, _ := g.create(noClaim)
	g.edit(p, exited(0, "Completed"))
	g.wantError(g.Start(g.ctx, p, quiet), "sandbox.kubernetes.workspace")
}

func TestStartNeverRunsBesideTheEarlierPod(t *testing.T) {
	g := newRig(t)
	p, old := g.create(ownClaim)
	g.server.SetHooks(slowKubelet)
	g.check(g.Stop(g.ctx, p.Instance))
	if exit := g.exit(p); exit != (runtime.Exit{Code: 137}) {
		t.Errorf("a stop is reported as %+v", exit)
	}
	renamed := p // as by the warm pool, so that the pod's name is no guard
	renamed.ID = "other"
	g.patience.oldPod = 10 * time.Millisecond
	g.wantError(g.Start(g.ctx, renamed, quiet), "may still be writing")
	g.patience.oldPod = time.Hour
	g.edit(p, nodeSilent)
	g.wantError(g.Start(g.ctx, renamed, quiet), "node1", "--force -n "+kubetest.Namespace+" "+old)
	if all := g.server.Names(kubetest.Pods); len(all) != 1 {
		t.Fatalf("the pods are %q", all)
	}

	g.edit(p, func(p *corev1.Pod) { p.Status.Conditions[0].Status = corev1.ConditionTrue })
	g.check(g.Start(g.ctx, renamed, func(runtime.Progress) { g.server.Remove(kubetest.Pods, old) }))
	if i, _ := g.instance(p); !i.Running || !i.Linked {
		t.Errorf("it is listed as %+v", i)
	}
	g.server.Remove(kubetest.Pods, podspec.PodName(renamed))
	if exit := g.exit(p); exit.Cause != runtime.CausePodDeleted {
		t.Errorf("the second run ended with %+v", exit)
	}
}

func TestACreationThatCouldNotConnectLeavesNothingToRemove(t *testing.T) {
	g := newRig(t)
	g.server.SetHooks(refusing(apierrors.NewUnauthorized(""), every))
	p := planWith(ownClaim)
	_, err := g.Create(g.ctx, p, quiet)
	g.wantError(err, "log in")
	g.check(g.Remove(g.ctx, p.Instance))
	g.server.SetHooks(kubetest.Hooks{})
	g.create(ownClaim)
}

func TestACollisionOverAQuotaIsTriedAgain(t *testing.T) {
	g := newRig(t)
	var posts atomic.Int32
	collision := apierrors.NewConflict(corev1.Resource("resourcequotas"), "quota", errors.New("the object has been modified"))
	g.server.SetHooks(refusing(collision, func(r *http.Request) bool { return r.Method == http.MethodPost && posts.Add(1) == 1 }))
	g.create(noClaim)
}
