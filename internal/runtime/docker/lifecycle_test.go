package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
)

func reply(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func wantGone(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, errkind.Gone) {
		t.Errorf("got %v, want ErrGone", err)
	}
}

func TestAFailureAtAnyStepCanBeRolledBack(t *testing.T) {
	for _, call := range []string{
		"GET /info", "GET /networks", "POST /networks/create", "GET /images/app/json", "POST /images/load", "POST /containers/create",
		"PUT /containers/" + sandboxName + "-fill/archive",
		"POST /containers/" + sandboxName + "/start",
		"POST /containers/" + sidecarName + "/start",
		"POST /containers/" + keeperName + "/start",
	} {
		t.Run(call, func(t *testing.T) {
			r := newRig(t)
			r.failOn(call, http.StatusInternalServerError, "disk\nfull")
			r.wantCreateError("cannot ", ": disk full")
			must(t, r.rt.Remove(t.Context(), r.plan.Instance))
			r.wantContainers()
		})
	}
}

func TestCancellingDoesNotAbandonACreateCall(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	r.on("POST /containers/create", func(w http.ResponseWriter, req *http.Request) {
		cancel()
		r.mux.ServeHTTP(w, req)
	})
	r.images["proxy"] = nil
	id, _, err := r.rt.create(ctx, r.rt.baseSpec(r.plan, roleSidecar, "proxy", proxyPath))
	must(t, err)
	equal(t, "id", id, sidecarName)

	if _, err := r.rt.Create(ctx, r.plan, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("Create after the cancellation: %v", err)
	}
	equal(t, "creates", r.count("POST /containers/create"), 1)
}

func TestConcurrentCreatesShareTheirPreparation(t *testing.T) {
	r := newRig(t)
	var wg sync.WaitGroup
	for i := range 10 {
		p := r.plan
		p.Instance = fmt.Sprint("inst-", i)
		wg.Go(func() {
			_, err := r.rt.Create(t.Context(), p, nil)
			r.check(err)
		})
	}
	wg.Wait()
	for call, want := range map[string]int{"GET /info": 1, "POST /images/load": 1, "POST /networks/create": 1, "POST /containers/create": 3*10 + 1} {
		equal(t, call, r.count(call), want)
	}
}

func TestRemoveOutlastsARemovalInProgress(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	var tries atomic.Int32
	r.on("DELETE /containers/"+sandboxName, func(w http.ResponseWriter, req *http.Request) {
		equal(t, "query", req.URL.RawQuery, "force=1&v=1")
		if tries.Add(1) < 3 {
			refuse(w, http.StatusConflict, "removal of container is already in progress")
			return
		}
		r.mux.ServeHTTP(w, req)
	})
	for range 2 {
		must(t, r.rt.Remove(t.Context(), r.plan.Instance))
		r.wantContainers()
	}
}

func TestRemoveGoesOnAfterAFailure(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	r.failOn("DELETE /containers/"+sandboxName, http.StatusInternalServerError, "busy")
	wantError(t, r.rt.Remove(t.Context(), r.plan.Instance), "cannot remove", "busy")
	r.wantContainers(sandboxName)
}

func TestWaitListAndLastOutput(t *testing.T) {
	r := newRig(t)
	_, err := r.rt.Wait(t.Context(), r.plan.Instance)
	wantGone(t, err)
	r.mustCreate()
	wantList := func(running bool) {
		t.Helper()
		list, err := r.rt.List(t.Context())
		must(t, err)
		equal(t, "list", list, map[string]runtime.Instance{
			r.plan.Instance: {ID: r.plan.ID, Home: r.rt.opts.Home, Created: time.Unix(0, 0), Running: running, Linked: true},
		})
	}
	wantList(true)

	ofSandbox, ofSidecar := r.rt.LastOutput(t.Context(), r.plan.Instance)
	equal(t, "output", []string{ofSandbox, ofSidecar}, []string{"said by " + sandboxName, "said by " + sidecarName})

	r.with(func() { r.containers[sandboxName].state = container.StateExited })
	r.on("POST /containers/"+sandboxName+"/wait", reply(`{"StatusCode":137}`))
	r.on("GET /containers/"+sandboxName+"/json", reply(`{"State":{"OOMKilled":true}}`))
	exit, err := r.rt.Wait(t.Context(), r.plan.Instance)
	must(t, err)
	equal(t, "exit", exit, runtime.Exit{Code: 137, OutOfMemory: true})
	wantList(false)
}

func TestHomesLeaveEachOtherAlone(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	other := newRuntime(t, r.endpoint)
	other.opts.HomeID = "home2"
	list, err := other.List(t.Context())
	must(t, err)
	equal(t, "list", list, map[string]runtime.Instance{})
	must(t, other.Remove(t.Context(), r.plan.Instance))
	must(t, r.rt.Remove(t.Context(), ""))
	r.wantContainers(sandboxName, keeperName, sidecarName)
}
