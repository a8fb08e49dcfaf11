package home

import "path/filepath"

// Copy returns the path of the directory that records the private copy of a sandbox's instance.
func (d Dir) Copy(instance string) string {
	return filepath.Join(d.file("copies"), filepath.Base("/"+instance)+".git")
}

// CopyCache returns the path of the directory of packed histories, which may be deleted at any time.
func (d Dir) CopyCache() string { return d.file("copy-cache") }
