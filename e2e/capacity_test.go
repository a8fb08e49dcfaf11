package e2e

import (
	"net/http"
	"slices"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/internal/home"
	"sallyport/internal/localclient"
)

func TestWarmPoolAndIdleTimeout(t *testing.T) {
	t.Parallel()
	allowed := lab.NewHost(t, "allowed")
	h := lab.NewHome(t, lab.Set("sandbox.warm_pool", 1), lab.Set("sandbox.idle_timeout", 4),
		lab.Set("sandbox.network.allow_domains", []string{allowed.Name}))
	own := h.NewSandbox(t)
	c := localclient.New(home.Dir(h.Dir))

	// The pool is not listed, so nothing says when it is full.
	s := lab.Sandbox{Home: h, ID: "warm"}
	lab.Eventually(t, "a sandbox from the pool", func() bool {
		lab.Check(t, c.Call(t.Context(), http.MethodDelete, "/v1/sandboxes/"+s.ID, nil, nil))
		lab.Check(t, c.Call(t.Context(), http.MethodPost, "/v1/sandboxes", map[string]string{"id": s.ID}, nil))
		return s.Sh(t, "[[ $HOSTNAME == warm-* ]]").Code == 0
	})
	// Only the command holds the timeout off, since it is silent for longer than that.
	s.Sh(t, "sleep 5; "+httpProbe.script, allowed).OK().WantText(httpProbe.reply)
	awaitLogged(t, s, "its request", func(r logRecord) bool { return r.Host == allowed.Name })

	lab.Eventually(t, "the idle sandbox to go", func() bool { return slices.Equal(h.List(t), []string{own.ID}) })
	h.Run(t, "rm", own.ID).OK()
	h.Run(t, "stop").OK()
	if left := h.Containers(t); len(left) > 0 {
		t.Errorf("the pool left %v", left)
	}
}
