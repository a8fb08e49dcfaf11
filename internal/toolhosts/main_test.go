package toolhosts_test

import (
	"testing"

	"sallyport/internal/sandbox/sandboxtest"
)

const (
	listed = sandboxtest.Listed
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }
