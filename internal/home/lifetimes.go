package home

import (
	"os"
	"path/filepath"
)

// Lifetime returns the path of the file that says how a sandbox's lifetime was last changed.
func (d Dir) Lifetime(instance string) string {
	return filepath.Join(d.file("lifetimes"), filepath.Base(instance))
}

// ForgetLifetime deletes that file.
func (d Dir) ForgetLifetime(instance string) { _ = os.Remove(d.Lifetime(instance)) }
