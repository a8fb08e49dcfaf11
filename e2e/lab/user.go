package lab

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// The ids that a lab of root's gives out. They have no account.
const (
	userID      = 54321
	userGroup   = 54322
	dockerGroup = 54323
)

// systemPath is the PATH of the ordinary user, who may not be able to read what root's names.
const systemPath = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

// ordinaryUser returns who runs the launcher: whoever runs the tests, unless that is root.
func ordinaryUser() (uid, gid int) {
	if os.Getuid() == 0 {
		return userID, userGroup
	}
	return os.Getuid(), os.Getgid()
}

// NeedRoot skips the test unless the tests run as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Getuid() != 0 {
		t.Skip("it needs root")
	}
}

// Give makes a file that the test made, and all below it, the ordinary user's.
func Give(t testing.TB, path string) {
	t.Helper()
	Check(t, give(path))
}

func give(root string) error {
	uid, gid := ordinaryUser()
	return filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, uid, gid)
	})
}
