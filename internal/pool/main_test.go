package pool_test

import (
	"testing"

	"sallyport/internal/sandbox/sandboxtest"
)

const (
	listed   = sandboxtest.Listed
	unlisted = sandboxtest.Unlisted
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }
