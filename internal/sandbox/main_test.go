package sandbox_test

import (
	"testing"

	"sallyport/internal/sandbox/sandboxtest"
)

const (
	listed   = sandboxtest.Listed
	unlisted = sandboxtest.Unlisted
	tester   = sandboxtest.Tester
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }
