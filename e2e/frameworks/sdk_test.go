package frameworks

import (
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/python"
	"sallyport/e2e/lab/servers"
)

// sdkSuite runs one file of the SDK's tests, with a daemon and hosts of its own.
func sdkSuite(t *testing.T, file string, options ...lab.Option) {
	t.Parallel()
	python.NewSDKHome(t, "frameworks", options...).Pytest(t, python.SDKTests+file)
}

func TestPythonRunsCommands(t *testing.T)   { sdkSuite(t, "test_commands.py") }
func TestPythonMovesFiles(t *testing.T)     { sdkSuite(t, "test_files.py") }
func TestPythonDecidesPolicy(t *testing.T)  { sdkSuite(t, "test_network.py") }
func TestPythonUsesARemoteKey(t *testing.T) { sdkSuite(t, "test_remote.py") }

func TestPythonLeavesNothingBehind(t *testing.T) {
	sdkSuite(t, "test_lifetime.py", lab.Set("launcher.templates.worded.environment.WORD", "$LAB_WORD"))
}

func TestPythonExamples(t *testing.T) {
	t.Parallel()
	python.StandIn(t)
	allowed, refused := lab.NewNamedHost(t, "www.example.org"), lab.NewNamedHost(t, "www.example.net")
	h := python.NewHome(t)

	h.Script(t, "examples/python/approve.py").OK().WantText("https://www.example.org/ 200", "- www.example.net:443", "allow www.example.org", "deny www.example.net")
	allowed.WantEvent(t, servers.HTTP, "/")
	refused.WantSilence(t)
	h.Script(t, "examples/python/parallel.py").OK().WantText("right: passed\nwrong: failed\nbroken: failed\n")
	h.Script(t, "examples/python/preview.py").OK().WantText("Hello from the sandbox")
	h.WantNothingLeft(t)
}
