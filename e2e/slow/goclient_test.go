package slow

import (
	"testing"

	"sallyport/e2e/conformance"
)

func TestGoExamples(t *testing.T) {
	t.Parallel()
	conformance.GoExamples(t)
}
