package conformance

import (
	"os"
	"strconv"
	"testing"

	"sallyport/e2e/lab"
)

// engineOperator is the Operator of the lab's engine.
type engineOperator struct{}

func (engineOperator) Kill(t *testing.T, s lab.Sandbox, role string) {
	c := s.Container(t, role)
	lab.Docker(t, "kill", string(c))
	lab.Eventually(t, "the "+role+" to end", func() bool { return len(s.Home.Containers(t, "id="+string(c), "status=running")) == 0 })
}

func (engineOperator) Stop(t *testing.T, s lab.Sandbox) {
	lab.Docker(t, "stop", string(s.Container(t, "sandbox")))
}

func (engineOperator) Discard(t *testing.T, s lab.Sandbox) {
	for _, role := range []string{"sandbox", "sidecar", "keeper"} { // as a prune after a reboot does
		for _, c := range s.Home.Containers(t, "label=sallyport.role="+role) {
			lab.Docker(t, "rm", "--force", string(c))
		}
	}
}

func (engineOperator) Status(t *testing.T, s lab.Sandbox, role string) string {
	return readProc(t, s.Container(t, role), "status")
}

func (engineOperator) Describe(t *testing.T, s lab.Sandbox) (all string) {
	for _, c := range s.Home.Containers(t, "label=sallyport.id="+s.ID) {
		all += lab.Docker(t, "inspect", string(c))
	}
	return all
}

func (engineOperator) CPUs(t *testing.T, s lab.Sandbox) float64 {
	billionths, err := strconv.ParseFloat(s.Container(t, "sandbox").Inspect(t, "{{json .HostConfig.NanoCpus}}"), 64)
	lab.Check(t, err)
	return billionths / 1e9
}

// readProc returns a file of the container's first process.
func readProc(t *testing.T, c lab.Container, name string) string {
	t.Helper()
	content, err := os.ReadFile("/proc/" + c.Inspect(t, "{{.State.Pid}}") + "/" + name)
	lab.Check(t, err)
	return string(content)
}
