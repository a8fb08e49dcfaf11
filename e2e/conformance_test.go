package e2e

import (
	"testing"

	"sallyport/e2e/conformance"
)

func TestRuntimeConforms(t *testing.T) {
	t.Parallel()
	conformance.Engine(t)
}

func TestModesConform(t *testing.T) {
	t.Parallel()
	conformance.Modes(t)
}
