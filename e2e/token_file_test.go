package e2e

import (
	"path/filepath"
	"testing"

	"sallyport/e2e/lab"
)

func TestNoMountExposesTheUsersTokenFile(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t, lab.Set("launcher.token_file", "../admin/token"))
	home.Mkdir(t, "admin")
	dir := filepath.Dir(home.WriteFile(t, "admin/token", "0123456789abcdef\n"))
	home.Run(t, "run", "-v", dir+":/mnt:ro", "--", "true").WantFailure().WantText("contains the admin token")
	lab.NeedProcessRuntime(t)
	home.Run(t, "run", "--runtime", "process", "-v", dir+":/mnt:ro", "--", "true").WantFailure().WantText("contains the admin token")
}
