package home

import (
	"os"
	"path/filepath"
)

// A sandbox that has been removed for all to see, and whose containers are still on their
// way out, has a file here. After a crash that tells them from an orphan's.

func (d Dir) dismissedFile(instance string) string {
	return filepath.Join(d.file("dismissed"), filepath.Base(instance))
}

// Dismiss notes that whatever is left of a sandbox is to be removed.
func (d Dir) Dismiss(instance string) error {
	if err := os.MkdirAll(d.file("dismissed"), 0o700); err != nil {
		return err
	}
	return os.WriteFile(d.dismissedFile(instance), nil, 0o600)
}

// IsDismissed reports whether Dismiss has been called for it.
func (d Dir) IsDismissed(instance string) bool {
	info, err := os.Lstat(d.dismissedFile(instance))
	return err == nil && info.Mode().IsRegular()
}

// ForgetDismissed is for a sandbox of which nothing is left.
func (d Dir) ForgetDismissed(instance string) { _ = os.Remove(d.dismissedFile(instance)) }
