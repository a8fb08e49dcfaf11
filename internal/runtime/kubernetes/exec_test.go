package kubernetes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/kubetest"
	"sallyport/internal/runtime/kubernetes/podspec"
)

func (g *rig) control(run func(kubetest.Exec) int) io.ReadWriteCloser {
	g.t.Helper()
	p, _ := g.create(noClaim)
	g.server.SetHooks(kubetest.Hooks{Exec: run})
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel() // which must not end the stream
	s, err := g.Control(ctx, p.Instance)
	g.check(err)
	return s
}

func hang(e kubetest.Exec) int {
	<-e.Context.Done()
	return 0
}

func TestAControlStreamCarriesBytesBothWays(t *testing.T) {
	g := newRig(t)
	sent := make([]byte, 1<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	s := g.control(func(e kubetest.Exec) int {
		if e.Container != pod.KeeperContainer || !slices.Equal(e.Command, pod.BridgeArgs()) {
			return 1
		}
		fmt.Fprint(e.Stderr, "noise")
		_, _ = io.CopyN(e.Stdout, e.Stdin, int64(len(sent)))
		return 0
	})
	go func() { _, _ = s.Write(sent) }()
	if got, err := io.ReadAll(s); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d of %d bytes back, and %v", len(got), len(sent), err)
	}
}

func TestAStreamEndsWithItsCommandsComplaint(t *testing.T) {
	g := newRig(t)
	_, err := io.ReadAll(g.control(func(e kubetest.Exec) int {
		fmt.Fprint(e.Stderr, "no\nproxy\x1b", strings.Repeat("x", 1<<20))
		return 1
	}))
	if g.wantError(err, `no proxy\x1b`); len(err.Error()) > maxMessage {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}

func TestASilentStreamFails(t *testing.T) {
	g := newRig(t)
	g.patience.silence = 20 * time.Millisecond
	s := g.control(hang)
	_, err := io.ReadAll(s)
	g.wantError(err, "has not answered")
	for err = nil; err == nil; { // until the buffers are full
		_, err = s.Write(make([]byte, 1<<20))
	}
	g.wantError(err, "has not answered")
}

func TestCloseEndsTheStreams(t *testing.T) {
	g := newRig(t)
	s := g.control(hang)
	g.check(g.Close())
	_, err := io.ReadAll(s)
	g.wantError(err, "was lost")
}

func TestOpeningAStreamCanBeCutShort(t *testing.T) {
	g := newRig(t)
	p, _ := g.create(noClaim)
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	g.server.SetHooks(kubetest.Hooks{Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/exec") {
			cancel()
		}
		<-r.Context().Done()
		return true
	}})
	if _, err := g.Control(ctx, p.Instance); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestUnlinkSucceedsOnlyIfTheProxyHasEnded(t *testing.T) {
	g := newRig(t)
	p, name := g.create(noClaim)
	commands := make(chan []string, 2)
	g.server.SetHooks(kubetest.Hooks{Exec: func(e kubetest.Exec) int { commands <- e.Command; return 0 }})
	g.check(g.Unlink(g.ctx, p.Instance))
	if i, _ := g.instance(p); i.Linked || !slices.Equal(<-commands, pod.UnlinkArgs()) {
		t.Errorf("after Unlink it is %+v", i)
	}
	p.SidecarArgs = []string{"--second", "a b&c"}
	g.check(g.Relink(g.ctx, p))
	if i, _ := g.instance(p); !i.Linked || !slices.Equal(<-commands, pod.RelinkArgs(p.SidecarArgs)) {
		t.Errorf("after Relink it is %+v", i)
	}

	g.server.SetHooks(kubetest.Hooks{Exec: func(kubetest.Exec) int { return 1 }})
	g.wantError(g.Unlink(g.ctx, p.Instance), "exit code 1")
	g.server.SetHooks(kubetest.Hooks{Exec: hang})
	g.edit(p, nodeSilent)
	g.wantError(g.Unlink(g.briefly(), p.Instance))

	g.server.HoldWatches()
	g.server.SetHooks(kubetest.Hooks{Exec: func(kubetest.Exec) int { g.server.EditPod(name, keeperDied); return 137 }})
	g.check(g.Unlink(g.ctx, p.Instance))
}

func TestOutputIsThePodsLog(t *testing.T) {
	g := newRig(t)
	p, name := g.create(ownClaim)
	g.server.SetHooks(kubetest.Hooks{Log: func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.FormValue("container"), " ", r.FormValue("tailLines"))
		if r.FormValue("follow") == "true" {
			g.server.EditPod(name, nodeSilent)
			<-r.Context().Done()
		}
	}})
	var out strings.Builder
	g.check(g.Output(g.ctx, p.Instance, runtime.OutputPart{Lines: 7}, &out))
	if ofSandbox, ofSidecar := g.LastOutput(g.ctx, p.Instance); out.String() != "sandbox 7" || ofSandbox != "sandbox 20" || ofSidecar != "keeper 20" {
		t.Errorf("got %q, %q and %q", out.String(), ofSandbox, ofSidecar)
	}
	g.wantError(g.Output(g.ctx, p.Instance, runtime.OutputPart{Follow: true}, io.Discard), "node1 is not answering")
	g.restart(func() { g.server.Remove(kubetest.Pods, name) })
	g.wantError(g.Output(g.ctx, p.Instance, runtime.OutputPart{}, io.Discard), "its output with it")
}

func TestCopyOutReadsAStoppedSandboxsClaim(t *testing.T) {
	g := newRig(t)
	p, name := g.create(ownClaim)
	g.check(g.MarkUsed(g.ctx, p.Instance))
	g.server.SetHooks(kubetest.Hooks{Exec: func(e kubetest.Exec) int {
		if e.Command[2] == "/workspace/none" {
			return pod.PackMissing
		}
		reader := g.server.Pod(e.Pod)
		all, _ := g.List(g.ctx)
		for _, m := range reader.Spec.Containers[0].VolumeMounts {
			for _, v := range reader.Spec.Volumes {
				if v.Name == m.Name && m.MountPath == "/workspace" {
					fmt.Fprint(e.Stdout, v.PersistentVolumeClaim.ClaimName, " ", e.Pod == name, m.ReadOnly, all[reader.Labels[podspec.LabelInstance]].Ready)
				}
			}
		}
		return 0
	}})
	want := func(flags string) {
		t.Helper()
		var out strings.Builder
		if g.check(g.CopyOut(g.ctx, p.Instance, "/workspace/file", &out)); out.String() != podspec.ClaimName(p.Instance)+" "+flags {
			t.Errorf("got %q, want its claim and %q: in its own pod, read-only, hidden from the sweep", out.String(), flags)
		}
	}
	want("true false false")
	g.check(g.Stop(g.ctx, p.Instance))
	g.loseRecords()
	want("false true true")
	for _, source := range []string{"/workspace/none", "/etc"} {
		if err := g.CopyOut(g.ctx, p.Instance, source, io.Discard); !errors.Is(err, errkind.NotFound) {
			t.Errorf("%s gave %v", source, err)
		}
	}
	if pods, claims := g.server.Names(kubetest.Pods), g.server.Names(kubetest.Claims); len(pods) != 0 || len(claims) != 1 {
		t.Errorf("the cluster has %q and %q", pods, claims)
	}
}
