package daemon

import (
	"os"
	"path/filepath"
)

// BinDir returns the directory of the launcher's companion programs.
func BinDir() (string, error) {
	self, err := executable()
	return filepath.Dir(self), err
}

// executable returns the launcher's path with links resolved, which is where the
// other two binaries are.
func executable() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
