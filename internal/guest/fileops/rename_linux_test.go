package fileops

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"sallyport/api/files"
	"sallyport/internal/guest/safepath"
)

// The kernel refuses a rename between two mounts even if they show one directory. These are such moves.
func TestAMoveBetweenMountsOfOneDirectoryLosesNothing(t *testing.T) {
	for _, tt := range []struct {
		from, to, kept string
		want           error
	}{
		{"d/f", "d/f", "d/f", nil},
		{"d/f", "d/g", "d/g", nil},
		{"d", "d", "d/f", nil},
		{"d", "d/inner", "d/f", files.InvalidPath},
	} {
		top := t.TempDir()
		if err := errors.Join(os.Mkdir(top+"/d", 0o755), os.WriteFile(top+"/d/f", []byte("work"), 0o644)); err != nil {
			t.Fatal(err)
		}
		c := &Call{View: safepath.Unconfined(top), Context: t.Context()}
		err := c.At(files.Path(tt.from), safepath.NoFollow, func(from *safepath.Place) error {
			return c.At(files.Path(tt.to), safepath.NoFollow, func(to *safepath.Place) error { return c.move(from, to, true) })
		})
		if !errors.Is(err, tt.want) {
			t.Errorf("%s to %s: got %.200v, want %v", tt.from, tt.to, err, tt.want)
		}
		content, _ := os.ReadFile(filepath.Join(top, tt.kept))
		if all, _ := filepath.Glob(top + "/*/*"); string(content) != "work" || len(all) != 1 {
			t.Errorf("%s to %s left %q, and %q in %s", tt.from, tt.to, all, content, tt.kept)
		}
	}
}

func TestAMoveCopiesNothingOfTheAgentsOwnProcess(t *testing.T) {
	c := &Call{View: safepath.Unconfined(t.TempDir()), Context: t.Context()}
	err := c.At("/proc/self", 0, func(from *safepath.Place) error {
		return c.At("copy", 0, func(to *safepath.Place) error { return c.move(from, to, false) })
	})
	if left, _ := os.ReadDir(c.Base); !errors.Is(err, files.PermissionDenied) || len(left) > 0 {
		t.Errorf("got %v, and %v", err, left)
	}
}
