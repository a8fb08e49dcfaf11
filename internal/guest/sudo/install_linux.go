package sudo

import (
	"errors"
	"os"
	"path/filepath"

	"sallyport/internal/guest/account"
)

const (
	// Name is the first argument of an agent that must call Run.
	Name = "sudo"
	// Socket has no file, which a mount could cover or an image could keep.
	Socket = "@sallyport/sudo"

	ownDir = "/run/sallyport/sudo"
	// usualDir comes before the real sudo's directory on the PATH that a login shell sets.
	usualDir = "/usr/local/bin"
)

// Install writes the program, and returns a directory to put first on the PATH. It is empty
// if only the usual one could be written.
func Install(system account.System) (dir string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	line := "#!" + self + " " + Name
	usual, own := system.AddScript(filepath.Join(usualDir, Name), line), system.AddScript(filepath.Join(ownDir, Name), line)
	switch {
	case own == nil:
		return ownDir, nil
	case usual == nil:
		return "", nil
	}
	return "", errors.Join(usual, own)
}

// Uninstall removes what Install wrote, if anything.
func Uninstall(system account.System) error {
	return errors.Join(system.RemoveScript(filepath.Join(usualDir, Name)), system.RemoveScript(filepath.Join(ownDir, Name)))
}
