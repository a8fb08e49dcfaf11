package daemon

import "path/filepath"

// BinDir returns the directory of the launcher's companion programs.
func BinDir() (string, error) {
	self, err := executable()
	return filepath.Dir(self), err
}
