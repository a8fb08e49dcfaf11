package archive

import (
	"os"
	"testing"

	"sallyport/api/files"
)

// Packing leaves out a source that vanishes. The same error from the destination must not pass for that.
func TestACopyFailsIfAnEntryCannotBePlaced(t *testing.T) {
	top := t.TempDir()
	must(t, os.Mkdir(top+"/d", 0o755))
	must(t, os.WriteFile(top+"/d/a", []byte("work"), 0o644))
	must(t, os.Link(top+"/d/a", top+"/d/b"))
	root, err := os.OpenRoot(top)
	must(t, err)
	defer root.Close()
	removeFirst := func(files.Totals) { _ = os.Remove(top + "/new/a") } // which the second is linked to
	if _, err := Copy(t.Context(), root, "d", root, "new", Options{Progress: removeFirst}); err == nil {
		t.Error("an incomplete copy succeeded")
	}
}
