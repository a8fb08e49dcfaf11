package conformance

import (
	"testing"

	"sallyport/e2e/lab"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
)

// An Operator does to a sandbox, behind the launcher's back, what whoever runs the engine or the cluster can.
// A role is "sandbox", "sidecar" or "keeper".
type Operator interface {
	// Kill kills what has the role, and waits until it has ended.
	Kill(t *testing.T, s lab.Sandbox, role string)
	// Stop ends the sandbox as a shutdown would.
	Stop(t *testing.T, s lab.Sandbox)
	// Discard removes all that the sandbox has but its volumes.
	Discard(t *testing.T, s lab.Sandbox)
	// Status returns /proc/PID/status of the sidecar's or the keeper's process.
	Status(t *testing.T, s lab.Sandbox, role string) string
	// Describe returns all that the engine or the cluster was told about the sandbox.
	Describe(t *testing.T, s lab.Sandbox) string
	// CPUs returns the sandbox's quota, in cores.
	CPUs(t *testing.T, s lab.Sandbox) float64
}

// has reports whether the lab's runtime declares a feature.
func has(t *testing.T, feature runtime.Feature) bool {
	t.Helper()
	_, lacks := catalog.Capabilities(lab.Runtime(t)).Lacks[feature]
	return !lacks
}

// inPods reports whether sandboxes are pods. One of those cannot start twice or outlive its
// keeper, so a sandbox then starts in a new one, and keeps only its workspace.
func inPods(t *testing.T) bool { return lab.Runtime(t) == catalog.Kubernetes }

func awaitStopped(t *testing.T, s lab.Sandbox) {
	t.Helper()
	lab.Eventually(t, "the sandbox to be stopped", func() bool { return s.Home.Run(t, "ls", "-q", "--state", "stopped").Stdout == s.ID+"\n" })
}
