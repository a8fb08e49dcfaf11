package preflight

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sallyport/internal/link"
)

// writeResolver replaces the image's file, which may be a link to where there is nothing.
func writeResolver(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	_ = os.Remove(path) // if the engine has mounted one there, that is written instead
	if err := os.WriteFile(path, fmt.Appendf(nil, "nameserver %s\n", link.Gateway), 0o644); err != nil {
		return err
	}
	return os.Chmod(path, 0o644) // whatever the umask
}

// addOwnName makes the host name resolve, also while the link is down.
func addOwnName(path string) error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	hosts, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	entry := "127.0.0.1\t" + name
	lines := strings.FieldsFunc(string(hosts), func(r rune) bool { return r == '\n' })
	if slices.Contains(lines, entry) {
		return nil
	}
	return os.WriteFile(path, []byte(strings.Join(append(lines, entry), "\n")+"\n"), 0o644)
}
