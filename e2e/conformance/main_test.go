package conformance

import (
	"os"
	"testing"

	"sallyport/e2e/lab"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

func TestRuntime(t *testing.T) {
	t.Parallel()
	Engine(t)
}

func TestModes(t *testing.T) {
	t.Parallel()
	Modes(t)
}

func TestOrphans(t *testing.T) {
	t.Parallel()
	Orphans(t)
}

func TestGit(t *testing.T) {
	t.Parallel()
	Git(t)
}

func TestNoSetIDFiles(t *testing.T) {
	t.Parallel()
	NoSetIDFiles(t)
	NoSetIDFiles(t, "--user", "root")
}
