package snapshot_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"sallyport/api/files"
	"sallyport/internal/archive"
	"sallyport/internal/store/snapshot"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pack(t *testing.T, content string, o archive.Options) []byte {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer root.Close()
	must(t, root.WriteFile("file", []byte(content), 0o644))
	var out bytes.Buffer
	_, err = archive.Pack(t.Context(), &out, root, ".", o)
	must(t, err)
	return out.Bytes()
}

var asSnapshot = archive.Options{Snapshot: true}

func save(t *testing.T, s *snapshot.Store, client, name string, data []byte) error {
	_, err := s.Save(t.Context(), snapshot.Info{Client: client, Name: name}, bytes.NewReader(data))
	return err
}

func wantStored(t *testing.T, s *snapshot.Store, client, name string, want []byte) {
	t.Helper()
	r, info, err := s.Open(client, name)
	must(t, err)
	defer r.Close()
	if got, _ := io.ReadAll(r); !bytes.Equal(got, want) || info.Size != int64(len(want)) {
		t.Errorf("%s of %s is not what was saved", name, client)
	}
}

func filesIn(t *testing.T, dir string) (found []string) {
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if info, _ := d.Info(); path != dir && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		if !d.IsDir() {
			found = append(found, path)
		}
		return err
	}))
	return found
}

func TestAFailedSaveChangesNothing(t *testing.T) {
	dir := t.TempDir()
	s, good := snapshot.New(dir), pack(t, "old", asSnapshot)
	must(t, save(t, s, "c", "n", good))
	next := pack(t, "marker", asSnapshot)
	for name, r := range map[string]io.Reader{
		"empty":   strings.NewReader(""),
		"cut":     bytes.NewReader(next[:len(next)/2]),
		"changed": bytes.NewReader(bytes.Replace(next, []byte("marker"), []byte("Marker"), 1)),
		"plain":   bytes.NewReader(pack(t, "new", archive.Options{})),
		"failed":  io.MultiReader(bytes.NewReader(next), iotest.ErrReader(files.Failed)),
	} {
		if _, err := s.Save(t.Context(), snapshot.Info{Client: "c", Name: "n"}, r); err == nil {
			t.Errorf("the %s archive was saved", name)
		}
	}
	wantStored(t, snapshot.New(dir), "c", "n", good)
	if found := filesIn(t, dir); len(found) != 1 {
		t.Errorf("the store has %q", found)
	}
}

func TestNamesStayApartAndInside(t *testing.T) {
	s := snapshot.New(t.TempDir())
	for _, name := range []string{"", ".", "..", "../x", "a/b", strings.Repeat("a", 64)} {
		if err := save(t, s, "c", name, nil); !errors.Is(err, snapshot.ErrName) {
			t.Errorf("%q: got %v", name, err)
		}
	}
	for _, pair := range [][2]string{{"c", "n"}, {"c", "N"}, {"C", "n"}, {"..", strings.Repeat("N", 63)}} {
		data := pack(t, pair[0]+pair[1], asSnapshot)
		must(t, save(t, s, pair[0], pair[1], data))
		defer wantStored(t, s, pair[0], pair[1], data)
	}
	if all, one := s.List(""), s.List("C"); len(all) != 4 || len(one) != 1 {
		t.Errorf("got %v and %v", all, one)
	}
}

func TestLimitsCountSavesUnderWay(t *testing.T) {
	s, data := snapshot.New(t.TempDir()), pack(t, "x", asSnapshot)
	s.MaxBytes = 2 * int64(len(data))
	must(t, save(t, s, "c", "a", data))

	r, w := io.Pipe()
	slow := make(chan error)
	go func() {
		_, err := s.Save(t.Context(), snapshot.Info{Client: "c", Name: "slow"}, r)
		slow <- err
	}()
	for _, part := range [][]byte{data[:1024], data[1024:1025]} { // the second shows that the first is counted
		_, err := w.Write(part)
		must(t, err)
	}
	if err := save(t, s, "c", "b", data); !errors.Is(err, snapshot.ErrFull) {
		t.Errorf("past the size: got %v", err)
	}
	if must(t, w.Close()); <-slow == nil {
		t.Error("a part was saved")
	}
	must(t, save(t, s, "c", "b", data))
	must(t, save(t, s, "c", "b", data)) // what it replaces does not count

	s.MaxBytes, s.MaxCount = 1<<30, 2
	if err := save(t, s, "c", "c", data); !errors.Is(err, snapshot.ErrFull) {
		t.Errorf("past the count: got %v", err)
	}
	must(t, s.Remove("c", "a"))
	must(t, save(t, s, "c", "c", data))
}

func TestAnotherFormatIsRefusedAndCanBeRemoved(t *testing.T) {
	dir := t.TempDir()
	s := snapshot.New(dir)
	must(t, save(t, s, "c", "n", pack(t, "x", asSnapshot)))
	path := filesIn(t, dir)[0]
	stored, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.Replace(stored, []byte(`"format":1`), []byte(`"format":2`), 1), 0o600))
	if _, _, err := s.Open("c", "n"); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
	if must(t, s.Remove("c", "n")); len(filesIn(t, dir)) > 0 {
		t.Error("it is still there")
	}
}
