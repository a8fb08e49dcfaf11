//go:build linux

package cluster_test

import (
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
)

func TestRunFromALaptop(t *testing.T) {
	t.Parallel()
	h := cluster.NewHome(t, lab.Unset("sandbox.runtime"))
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")

	r := h.Run(t, "run", "--runtime", "kubernetes", "--allow", allowed.Name, "--", "sh", "-c", "curl -fsS https://"+allowed.Name+"/; curl -s https://"+unlisted.Name+"/; exit 7")
	r.WantCode(7).WantText("hello from", unlisted.Name)
	unlisted.WantSilence(t)
	h.WantNothingLeft(t)
}
