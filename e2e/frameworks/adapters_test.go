package frameworks

import (
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/python"
)

// adapterHome runs test with the default config and two hosts, of which Python allows one.
// The other must hear nothing, and no sandbox may be left.
func adapterHome(t *testing.T, test func(python.Home), env ...string) {
	t.Helper()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	h := python.NewHome(t, lab.Env(append(env, "ALLOWED="+allowed.Name, "UNLISTED="+unlisted.Name, "IMAGE="+python.StandIn(t))...))
	test(h)
	unlisted.WantSilence(t)
	if left := h.List(t); len(left) > 0 {
		t.Errorf("sandboxes are left: %v", left)
	}
}

// adapterSuite runs a file of sdk/python/tests/frameworks.
func adapterSuite(t *testing.T, h python.Home, name string) python.Tally {
	t.Helper()
	return h.Pytest(t, "sdk/python/tests/frameworks/"+name)
}

func TestDeepagentsConformance(t *testing.T) {
	t.Parallel()
	adapterHome(t, func(h python.Home) {
		// Seven of the 86 fail, and the same seven are run again on plain docker exec.
		if got, want := adapterSuite(t, h, "test_deepagents_suite.py"), (python.Tally{Passed: 79, ExpectedFailures: 7 + 7}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestDeepagentsAdapter(t *testing.T) {
	t.Parallel()
	adapterHome(t, func(h python.Home) { adapterSuite(t, h, "test_deepagents.py") })
}

func TestInspectSelfCheck(t *testing.T) {
	t.Parallel()
	// Three of the checks want a file to be out of the default user's reach, which none is for root.
	image := lab.DerivedImage(t, python.Image(t), "useradd --create-home tester", "USER tester")
	adapterHome(t, func(h python.Home) {
		if got, want := adapterSuite(t, h, "test_inspect_suite.py"), (python.Tally{Passed: 47 + 50, ExpectedFailures: 3}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}, "NONROOT_IMAGE="+image)
}

func TestInspectAdapter(t *testing.T) {
	t.Parallel()
	adapterHome(t, func(h python.Home) { adapterSuite(t, h, "test_inspect.py") })
}

func TestOpenAIAgentsAdapter(t *testing.T) {
	t.Parallel()
	adapterHome(t, func(h python.Home) { adapterSuite(t, h, "test_openai_agents.py") }, "OPENAI_AGENTS_DISABLE_TRACING=1")
}
