package lab

import (
	"os"
	"path/filepath"
	"testing"
)

// Mkdir makes a directory that lasts as long as the lab, and that its user can read.
func Mkdir(t testing.TB, stem string) string {
	t.Helper()
	dir := filepath.Join(current(t).dir, Unique(stem))
	Check(t, os.Mkdir(dir, 0o755))
	return dir
}

// Lend returns a path at which the lab's user can read a directory, which may be in root's home.
func Lend(t testing.TB, dir string) string {
	t.Helper()
	if os.Getuid() != 0 {
		return dir
	}
	if !current(t).hasMachine() {
		copied := Mkdir(t, "lent")
		Check(t, os.CopyFS(copied, os.DirFS(dir)))
		return copied
	}
	at := filepath.Join("/run", Unique("lent")) // the lab's own /run, so the mount ends with it
	Check(t, os.Mkdir(at, 0o755))
	Check(t, bindReadOnly(dir, at))
	return at
}

// SourceFile returns the path of one of the project's files.
func SourceFile(t testing.TB, name string) string {
	t.Helper()
	path, err := sourceFile(name)
	Check(t, err)
	return path
}
