// Package snapshot keeps saved workspaces in the home, apart for each client.
//
// A snapshot is one file: a header of JSON, padded to a fixed size, and then the
// archive. It appears by a rename, and only once the whole archive has been verified.
package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"sallyport/api/files"
)

const (
	format     = 1
	headerSize = 1024
	suffix     = ".snapshot"
	// partial holds what is being saved. No client's directory starts with a dot.
	partial = ".partial"
)

// Kinds of error, for errors.Is. A bad archive is a *files.Error.
var (
	ErrNotFound = errors.New("there is no snapshot")
	ErrName     = errors.New("cannot name a snapshot; use up to 63 letters, digits, '-', '_' or '.', starting with a letter or digit")
	ErrFull     = errors.New("no room for the snapshot")
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// Info describes a snapshot. Its JSON is part of the stored format.
type Info struct {
	Name      string       `json:"name"`
	Client    string       `json:"client"`
	SandboxID string       `json:"sandbox_id,omitempty"` // empty if it was uploaded
	Created   time.Time    `json:"created"`
	Size      int64        `json:"size"` // of the archive
	Contents  files.Totals `json:"contents"`
	Origin    Origin       `json:"origin,omitzero"`
}

// Origin is what must be known of a snapshot's sandbox to give its files no more than they had.
type Origin struct {
	Template   string `json:"template,omitempty"`
	NoSudo     bool   `json:"no_sudo,omitempty"`
	Restricted bool   `json:"restricted,omitempty"` // by settings that are not kept here
}

type header struct {
	Format int `json:"format"`
	Info
}

// Store is the snapshots of one home.
type Store struct {
	// The most that one client may keep, counting what it is saving.
	MaxCount int
	MaxBytes int64

	dir    string
	mu     sync.Mutex
	usages map[string]*usage // by client
}

// New returns the store in dir, which need not exist, and clears what a crash left.
func New(dir string) *Store {
	if err := os.RemoveAll(filepath.Join(dir, partial)); err != nil {
		slog.Warn("cannot remove unfinished snapshots", "error", err)
	}
	return &Store{MaxCount: 100, MaxBytes: 10 << 30, dir: dir, usages: map[string]*usage{}}
}

// fileName keeps names apart on a file system that ignores case.
func fileName(name string) string {
	var out strings.Builder
	for i, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.' && i > 0 {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02x", c)
		}
	}
	return out.String()
}

func (s *Store) path(client, name string) (string, error) {
	if !validName.MatchString(name) {
		return "", fmt.Errorf("%.70q %w", name, ErrName)
	}
	return filepath.Join(s.dir, fileName(client), fileName(name)+suffix), nil
}

// Open returns a snapshot's archive, which the caller closes.
func (s *Store) Open(client, name string) (io.ReadCloser, Info, error) {
	path, err := s.path(client, name)
	if err != nil {
		return nil, Info{}, err
	}
	file, info, err := open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Info{}, fmt.Errorf("%w named %s", ErrNotFound, name)
	} else if err != nil {
		return nil, Info{}, fmt.Errorf("the snapshot %s cannot be read: %w", name, withoutPath(err))
	}
	return file, info, nil
}

func open(path string) (*os.File, Info, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Info{}, err
	}
	var h header
	padded := make([]byte, headerSize)
	if _, err := io.ReadFull(file, padded); err != nil || json.Unmarshal(padded, &h) != nil {
		return nil, Info{}, errors.Join(errors.New("its header is damaged"), file.Close())
	} else if h.Format != format {
		return nil, Info{}, errors.Join(fmt.Errorf("it has format %d, and this launcher reads %d; use the version that saved it", h.Format, format), file.Close())
	}
	return file, h.Info, nil
}

// withoutPath keeps the host's paths from clients.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

// List returns a client's snapshots, or for "" everyone's, oldest first. One that
// cannot be read is left out and logged.
func (s *Store) List(client string) []Info {
	all := []Info{}
	dirs := []string{fileName(client)}
	if client == "" {
		dirs = entries(s.dir)
	}
	for _, dir := range dirs {
		for _, name := range entries(filepath.Join(s.dir, dir)) {
			if file, info, err := open(filepath.Join(s.dir, dir, name)); err == nil {
				all, _ = append(all, info), file.Close()
			} else if !errors.Is(err, fs.ErrNotExist) {
				slog.Warn("cannot read a snapshot", "file", filepath.Join(s.dir, dir, name), "error", err)
			}
		}
	}
	slices.SortFunc(all, func(a, b Info) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) })
	return all
}

func entries(dir string) (names []string) {
	found, _ := os.ReadDir(dir) // it is missing until the first save
	for _, e := range found {
		if !strings.HasPrefix(e.Name(), ".") {
			names = append(names, e.Name())
		}
	}
	return names
}

// Latest returns the newest snapshot that a client saved from a sandbox
// with that id. An uploaded one counts if the id is its name.
func (s *Store) Latest(client, id string) (latest Info, ok bool) {
	for _, info := range slices.Backward(s.List(client)) {
		if cmp.Or(info.SandboxID, info.Name) == id {
			return info, true
		}
	}
	return Info{}, false
}

// Remove deletes a snapshot, and succeeds if there is none.
func (s *Store) Remove(client, name string) error {
	path, err := s.path(client, name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return withoutPath(err)
	}
	s.measureLocked(client)
	return nil
}
