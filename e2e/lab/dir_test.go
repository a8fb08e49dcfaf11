package lab

import (
	"os"
	"path/filepath"
	"testing"
)

func TestANewLabRemovesOnlyAbandonedOnes(t *testing.T) {
	claim := func() (dir string, remove func() error) {
		l := new(Lab)
		remove, err := l.claimDir()
		Check(t, err)
		return l.dir, remove
	}
	leave := func(files ...string) string {
		dir, err := os.MkdirTemp(labsDir, Prefix)
		Check(t, err)
		t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
		for _, name := range files {
			Check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
		}
		return dir
	}
	exists := func(dir string) bool { _, err := os.Stat(dir); return err == nil }

	open, closeOpen := claim()
	starting, abandoned := leave(), leave(claimed)
	_, closeNext := claim()
	Check(t, closeNext())
	Eventually(t, "the abandoned lab to go", func() bool { return !exists(abandoned) }) // another lab may be at it
	if !exists(open) || !exists(starting) {
		t.Errorf("the open lab exists: %v; the one that is starting: %v", exists(open), exists(starting))
	}
	Check(t, closeOpen())
	if exists(open) {
		t.Error("a closed lab's directory is left")
	}
}
