package daemon

import (
	"os"
	"path/filepath"
)

// BinDir returns the directory of the launcher's companion programs. They lie beside the
// launcher itself, not beside a link to it.
func BinDir() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	return filepath.Dir(self), err
}
