package lab

import (
	"os"
	"path/filepath"
	"testing"
)

func TestALabTakesOnlyTheProgramsThatItBuilds(t *testing.T) {
	earlier, bin := t.TempDir(), filepath.Join(t.TempDir(), "bin")
	for _, name := range []string{"launcher", "node"} {
		Check(t, os.WriteFile(filepath.Join(earlier, name), nil, 0o755))
	}
	copyPrograms(earlier, bin, []string{"sallyport/cmd/new", "sallyport/cmd/launcher"})
	if got, err := os.ReadDir(bin); len(got) != 1 || got[0].Name() != "launcher" {
		t.Errorf("the lab has %v: %v", got, err)
	}
}
