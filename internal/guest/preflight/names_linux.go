package preflight

import (
	"os"
	"path/filepath"

	"sallyport/internal/link"
)

func writeResolver(path string) error {
	return replace(path, link.ResolverFile())
}

// addOwnName makes the host name resolve, also while the link is down. It keeps nothing of
// Podman's file, which gives host.docker.internal the host's address and not the proxy's.
func addOwnName(path string) error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	return replace(path, link.HostsFile(name))
}

// replace does not write through the image's file, which may be a link to where there is nothing.
func replace(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	_ = os.Remove(path) // if the engine has mounted one there, that is written instead
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		return err
	}
	return os.Chmod(path, 0o644) // whatever the umask
}
