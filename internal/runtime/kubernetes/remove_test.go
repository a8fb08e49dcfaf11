package kubernetes

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime/kubernetes/kubetest"
	"sallyport/internal/runtime/kubernetes/podspec"
)

func TestRemoveLeavesTheUsersClaims(t *testing.T) {
	g := newRig(t)
	own, _ := g.create(ownClaim)
	users, _ := g.create(userClaim)
	clone := podspec.Claim(own, g.specOptions()) // a copy keeps the labels
	clone.Name = "clone"
	g.server.Add(kubetest.Claims, clone)
	g.restart(func() {})
	for _, instance := range []string{own.Instance, users.Instance, own.Instance} {
		g.check(g.Remove(g.ctx, instance))
	}
	if left := g.server.Names(kubetest.Claims); !slices.Equal(left, []string{"clone", "data"}) {
		t.Errorf("the claims are %q", left)
	}
	g.until("the mirror to be empty", func() bool { return len(g.mirror.all()) == 0 })
	g.restart(func() {})
	if all, err := g.List(g.ctx); len(all) > 0 || err != nil {
		t.Errorf("List gave %+v, %v", all, err)
	}
}

func TestRemoveSparesWhatHasTakenTheName(t *testing.T) {
	g := newRig(t)
	p, pod := g.create(ownClaim)
	claim := podspec.ClaimName(p.Instance)
	g.server.HoldWatches()
	g.server.Remove(kubetest.Pods, pod)
	g.server.Remove(kubetest.Claims, claim)
	g.server.Add(kubetest.Pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod}})
	g.server.Add(kubetest.Claims, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: claim}})
	g.check(g.Remove(g.ctx, p.Instance))
	if left := slices.Concat(g.server.Names(kubetest.Pods), g.server.Names(kubetest.Claims)); len(left) != 2 {
		t.Errorf("only %q is left", left)
	}
}

func TestRemoveWaitsForANodeThatAnswers(t *testing.T) {
	g := newRig(t)
	p, pod := g.create(ownClaim)
	g.server.SetHooks(slowKubelet)
	g.check(g.Stop(g.ctx, p.Instance))
	g.wantError(g.Remove(g.briefly(), p.Instance))
	if _, listed := g.instance(p); !listed {
		t.Error("it is forgotten while it may run")
	}
	g.edit(p, nodeSilent)
	g.check(g.Remove(g.ctx, p.Instance))
	if i, listed := g.instance(p); listed || g.server.Pod(pod) == nil {
		t.Errorf("it is listed as %+v, or its pod was deleted by force", i)
	}
	_, waited := g.Wait(g.ctx, p.Instance)
	for call, err := range map[string]error{"Wait": waited, "Start": g.Start(g.ctx, p, quiet), "Relink": g.Relink(g.ctx, p)} {
		if !errors.Is(err, errkind.Gone) {
			t.Errorf("after the removal, %s gave %v", call, err)
		}
	}
}

func TestStopLeavesAPodThatHasEnded(t *testing.T) {
	g := newRig(t)
	p, pod := g.create(ownClaim)
	g.edit(p, exited(2, "Error"))
	g.check(g.Stop(g.ctx, p.Instance))
	if g.server.Pod(pod) == nil || g.exit(p).Code != 2 {
		t.Error("its output or its exit code is lost")
	}
}

func TestAnEndIsConfirmedOnlyByTheNode(t *testing.T) {
	g := newRig(t)
	g.patience.silentNode = 0
	p, pod := g.create(ownClaim)
	g.edit(p)
	g.server.SetHooks(slowKubelet)
	g.check(g.Stop(g.ctx, p.Instance))
	g.wantError(g.ConfirmEnd(g.briefly(), p.Instance), "node1", pod)
	g.edit(p, nodeSilent)
	g.check(g.Remove(g.ctx, p.Instance))
	if g.wantError(g.ConfirmEnd(g.ctx, p.Instance), "node1", pod); g.ctx.Err() != nil {
		t.Fatal("it waited for a silent node")
	}
	g.patience.silentNode = g.patience.oldPod
	g.server.Remove(kubetest.Pods, pod)
	g.check(g.ConfirmEnd(g.ctx, p.Instance))
}
