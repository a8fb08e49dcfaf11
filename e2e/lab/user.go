package lab

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
)

// The ids that a lab of root's gives out. They have no account, unless an engine needs one.
const (
	userName    = "sallylab"
	runtimeDir  = "/run/user/54321"
	userID      = 54321
	userGroup   = 54322
	dockerGroup = 54323
)

// systemPath is the PATH of the ordinary user, who may not be able to read what root's names.
const systemPath = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

// checkIDs keeps root from giving a real account the lab's files, or its engine and so root.
func checkIDs() error {
	if os.Getuid() != 0 {
		return nil
	}
	for database, ids := range map[string][]int{"passwd": {userID}, "group": {userGroup, dockerGroup}} {
		for _, id := range ids {
			if _, err := output("getent", database, strconv.Itoa(id)); err == nil {
				return fmt.Errorf("%w: it needs the id %d, which is in this machine's %s database; run the tests as another user", ErrUnavailable, id, database)
			}
		}
	}
	return nil
}

// credential returns what makes a child the ordinary user, or nil if this process is.
func credential() *syscall.Credential {
	if os.Getuid() != 0 {
		return nil
	}
	return &syscall.Credential{Uid: userID, Gid: userGroup}
}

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
