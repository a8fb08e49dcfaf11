package safepath

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/api/files"
)

// The setting is the whole machine's, so this stands in for the kernel, which heeds it only with O_CREAT.
func TestWritesHeedProtectedRegular(t *testing.T) {
	sysOpenat = func(dir int, name string, flags int, mode uint32) (int, error) {
		if name == "planted" && flags&unix.O_CREAT != 0 {
			return -1, unix.EACCES
		}
		return unix.Openat(dir, name, flags, mode)
	}
	t.Cleanup(func() { sysOpenat = unix.Openat })
	dir := t.TempDir()
	for name, want := range map[string]string{"planted": "old", "own": "new"} {
		if err := os.WriteFile(dir+"/"+name, []byte("old"), 0o666); err != nil {
			t.Fatal(err)
		}
		err := Unconfined(dir).At(files.Path(name), Regular, func(p *Place) error {
			_, err := p.Replace(strings.NewReader("new"), FileMode)
			return err
		})
		if got, _ := os.ReadFile(dir + "/" + name); string(got) != want || errors.Is(err, files.PermissionDenied) != (want == "old") {
			t.Errorf("%s holds %q after %v", name, got, err)
		}
	}
}
