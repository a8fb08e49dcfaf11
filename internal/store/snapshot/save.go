package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"sallyport/internal/archive"
)

// maxSaving bounds a client's saves at one time.
const maxSaving = 8

// usage is what a client takes up.
type usage struct {
	stored  map[string]int64 // sizes, by path
	saving  int
	written int64 // by those saves
}

func (s *Store) measureLocked(client string) *usage {
	u := cmp.Or(s.usages[client], new(usage))
	s.usages[client], u.stored = u, map[string]int64{}
	dir := filepath.Join(s.dir, fileName(client))
	for _, name := range entries(dir) {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			u.stored[filepath.Join(dir, name)] = info.Size() - headerSize
		}
	}
	return u
}

// fitsLocked leaves out the snapshot at path, which is being replaced.
func (s *Store) fitsLocked(u *usage, path string) error {
	count, size := 1, u.written
	for other, n := range u.stored {
		if other != path {
			count, size = count+1, size+n
		}
	}
	if count > s.MaxCount || size > s.MaxBytes {
		return fmt.Errorf("%w: a key may keep %d, of %d MiB in all; remove some", ErrFull, s.MaxCount, s.MaxBytes>>20)
	}
	return nil
}

// save is one Save. As a writer it holds the client to its limits.
type save struct {
	store   *Store
	usage   *usage
	path    string
	file    *os.File
	written int64
	failure error
}

func (w *save) Write(p []byte) (n int, _ error) {
	w.store.mu.Lock()
	w.written, w.usage.written = w.written+int64(len(p)), w.usage.written+int64(len(p))
	w.failure = w.store.fitsLocked(w.usage, w.path)
	w.store.mu.Unlock()
	if w.failure == nil {
		n, w.failure = w.file.Write(p)
	}
	return n, w.failure
}

// Save stores the archive in r, which may be hostile, as the Name of info's Client.
// After an error an earlier snapshot of that name is as it was.
func (s *Store) Save(ctx context.Context, info Info, r io.Reader) (Info, error) {
	w, err := s.begin(info)
	if err != nil {
		return Info{}, err
	}
	defer w.end()
	if err := w.create(); err != nil {
		return Info{}, cannotStore(err)
	}
	info.Contents, err = archive.Verify(ctx, io.TeeReader(r, w), archive.Options{Snapshot: true})
	if w.failure != nil {
		return Info{}, cannotStore(w.failure)
	} else if err != nil {
		return Info{}, err
	}
	info.Created, info.Size = time.Now().UTC(), w.written
	if err := w.commit(info); err != nil {
		return Info{}, cannotStore(err)
	}
	return info, nil
}

func cannotStore(err error) error {
	if errors.Is(err, ErrFull) {
		return err
	}
	return fmt.Errorf("cannot store the snapshot in the launcher's home: %w", withoutPath(err))
}

func (s *Store) begin(info Info) (*save, error) {
	path, err := s.path(info.Client, info.Name)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	u := s.measureLocked(info.Client)
	if u.saving >= maxSaving {
		return nil, fmt.Errorf("%w: a key may save %d at a time; try again", ErrFull, maxSaving)
	} else if err := s.fitsLocked(u, path); err != nil {
		return nil, err
	}
	u.saving++
	return &save{store: s, usage: u, path: path}, nil
}

func (w *save) create() (err error) {
	dir := filepath.Join(w.store.dir, partial)
	if err := cmp.Or(os.MkdirAll(dir, 0o700), os.MkdirAll(filepath.Dir(w.path), 0o700)); err != nil {
		return err
	}
	if w.file, err = os.CreateTemp(dir, ""); err == nil {
		_, err = w.file.Seek(headerSize, io.SeekStart)
	}
	return err
}

func (w *save) commit(info Info) error {
	encoded, err := json.Marshal(header{format, info})
	if err != nil || len(encoded) >= headerSize {
		return cmp.Or(err, errors.New("its names are too long"))
	}
	padded := append(bytes.Repeat([]byte(" "), headerSize-1), '\n')
	copy(padded, encoded)
	_, err = w.file.WriteAt(padded, 0)
	if err := cmp.Or(err, w.file.Sync()); err != nil {
		return err
	}
	if err := w.rename(); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(w.path)); err == nil { // not every file system can
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}

func (w *save) rename() error {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if err := w.store.fitsLocked(w.usage, w.path); err != nil {
		return err
	}
	if err := os.Rename(w.file.Name(), w.path); err != nil {
		return err
	}
	w.usage.stored[w.path], w.usage.written, w.written = w.written, w.usage.written-w.written, 0
	return nil
}

func (w *save) end() {
	if w.file != nil {
		_, _ = w.file.Close(), os.Remove(w.file.Name()) // it is gone if all went well
	}
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	w.usage.saving, w.usage.written = w.usage.saving-1, w.usage.written-w.written
}
