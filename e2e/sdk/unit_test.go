// Package sdk counts the Python package's unit tests among those of `make test`.
package sdk

import (
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/python"
)

func TestPythonUnitTests(t *testing.T) {
	lab.Need(t, python.System)
	python.UnitTests(t, "sdk/python/tests/unit")
}
