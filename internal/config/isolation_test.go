package config

import "testing"

func TestIsolationFlag(t *testing.T) {
	c := mustDecode(t, "sandbox: {isolation: Container}")
	wantEqual(t, c.Sandbox, Default().Sandbox)
	wantEqual(t, c.Sandbox.IsolationName(), IsolationContainer)
	wantError(t, Flags{Isolation: "kata"}.Apply(c, "/", testEnv), "^--isolation: use container or gvisor")

	wantEqual(t, Flags{Isolation: "gVisor", Docker: new(true)}.Apply(c, "/", testEnv), nil)
	wantEqual(t, [2]any{c.Sandbox.Isolation, c.Sandbox.Docker}, [2]any{IsolationGVisor, true})
	wantEqual(t, Flags{Isolation: "container", Docker: new(false)}.Apply(c, "/", testEnv), nil)
	wantEqual(t, c.Sandbox, Default().Sandbox)

	c.Sandbox.Isolation = "runsc"
	wantError(t, c.Sandbox.Validate(), "sandbox.isolation")
}

func TestDockerNeedsGVisor(t *testing.T) {
	const want = "sandbox.docker: .*every capability.*--isolation gvisor"
	_, err := decodeText("sandbox: {docker: true}")
	wantError(t, err, want)
	wantError(t, Flags{Docker: new(true)}.Apply(Default(), "/", testEnv), want)

	c := mustDecode(t, "sandbox: {docker: true, isolation: gvisor}")
	wantError(t, Flags{Isolation: "container"}.Apply(c, "/", testEnv), want)
	c.Sandbox.Isolation = ""
	wantError(t, c.Sandbox.Validate(), want)
}

func TestProcessRuntimeRefusesGVisorAndDocker(t *testing.T) {
	wantError(t, Flags{Runtime: "process", Isolation: "gvisor"}.Apply(Default(), "/", testEnv), "sandbox.isolation: the process runtime .*own kernel")
	wantError(t, Flags{Runtime: "process", Docker: new(true)}.Apply(Default(), "/", testEnv), "sandbox.docker: the process runtime ")
}

// Other programs that share the file may have keys of these names.
func TestIsolationAtTheTopLevel(t *testing.T) {
	wantEqual(t, mustDecode(t, "docker: {host: elsewhere}\nisolation: strict").Sandbox, Default().Sandbox)
	_, err := decodeText("isolation: gVisor")
	wantError(t, err, "belongs under sandbox")
}
