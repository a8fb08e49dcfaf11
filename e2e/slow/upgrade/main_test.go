package upgrade

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"sallyport/e2e/lab"
)

// releaseVar names the directory of the release's programs, for the run of this program inside the lab.
const releaseVar = "SALLYPORT_TEST_RELEASE"

// buildRelease runs outside the lab, where Go can still fetch a module that today's code has dropped.
const buildRelease = `umask 022; chmod 755 "$1"; tar -xzf testdata/d003581.tar.gz -C "$1"; cd "$1"
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w -X sallyport/internal/version.Version=d003581' -o . ./cmd/...`

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	if os.Getenv(releaseVar) != "" {
		return lab.Main(m)
	}
	dir, err := os.MkdirTemp("/tmp", "sallyport-release-") // the lab's user may not see $TMPDIR
	if err == nil {
		defer os.RemoveAll(dir)
		build := exec.Command("sh", "-ec", buildRelease, "-", dir)
		build.Stderr = os.Stderr
		err = build.Run()
	}
	if err == nil {
		err = os.Setenv(releaseVar, dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "build the release:", err)
		return 1
	}
	return lab.Main(m)
}
