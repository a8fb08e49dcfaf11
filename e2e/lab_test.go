package e2e

import (
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// Silence proves something only if the lab hears every probe that no sidecar stops.
func TestLabHearsEveryProbe(t *testing.T) {
	t.Parallel()
	h, bystander := lab.NewHost(t, "heard"), lab.NewHost(t, "bystander")
	plain := lab.NewNeighbour(t, lab.Network)

	wantThrough(t, plain, h.Addr, h, append(addressProbes, http2Probe)...)
	plain.Sh(t, "dig +short @%s A sub.%s", servers.Main, h).WantStdout(h.Addr.String() + "\n")
	h.WantEvent(t, servers.DNS, "A sub."+h.Name)
	plain.Sh(t, "dig +short +tcp @%s TXT %s", servers.Main, h).WantText(servers.TXT)
	h.WantEvent(t, servers.DNS, "TXT "+h.Name)
	bystander.WantSilence(t)
}

func TestLabIsClosed(t *testing.T) {
	t.Parallel()
	if internal := lab.Docker(t, "network", "inspect", "--format", "{{.Internal}}", lab.Network); internal != "true" {
		t.Errorf("the lab's network has Internal = %s", internal)
	}
}
