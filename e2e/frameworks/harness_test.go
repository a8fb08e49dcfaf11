package frameworks

import (
	"testing"

	"sallyport/e2e/lab/python"
)

func TestHarness(t *testing.T) {
	t.Parallel()
	python.StandIn(t)
	python.NewHome(t).Pytest(t, "e2e/frameworks/testdata/test_harness.py")
}
