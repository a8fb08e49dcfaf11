package account

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40 // as in the kernel

// MountPoints lists this process's mount points.
func MountPoints() ([]string, error) {
	info, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, fmt.Errorf("listing mounts: %w", err)
	}
	return parseMountInfo(string(info)), nil
}

func parseMountInfo(info string) []string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(info) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			points = append(points, unescape.Replace(fields[4]))
		}
	}
	return points
}

// tree tells the image's own files, which we may change, from what is mounted over
// them. It checks a path and then uses it, which is sound only while no process
// runs in the sandbox: nobody else can change the image's files.
type tree struct {
	System
	mounts []string // without "/"
}

func (s System) tree() (tree, error) {
	mounts, err := s.Mounts()
	return tree{s, slices.DeleteFunc(slices.Clone(mounts), func(m string) bool { return m == "/" })}, err
}

// own resolves the links in path, which need not exist. It fails if the way there
// touches a mount, so the result is the image's and has no link in it.
func (t tree) own(path string) (resolved string, ok bool) {
	resolved = "/"
	rest := strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		if slices.Contains(t.mounts, next) {
			return "", false
		}
		target, err := os.Readlink(t.real(next))
		if errors.Is(err, unix.EINVAL) || errors.Is(err, os.ErrNotExist) {
			resolved = next
			continue
		}
		if links++; err != nil || links > maxLinks {
			return "", false
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, true
}

// owner returns the uid that owns the directory at path.
func (t tree) owner(path string) (int, error) {
	var st unix.Stat_t
	if err := unix.Stat(t.real(path)+"/", &st); err != nil {
		return 0, err
	}
	return int(st.Uid), nil
}

// give creates dir, which came from own, if need be, and makes it u's. So too the
// directories that the runtime made as root on the way to the mounts below it.
func (t tree) give(dir string, u User) error {
	if err := os.MkdirAll(t.real(dir), 0o755); err != nil {
		return err
	}
	for _, mount := range t.mounts {
		for parent := filepath.Dir(mount); strings.HasPrefix(parent, dir+"/"); parent = filepath.Dir(parent) {
			if resolved, ok := t.own(parent); !ok || resolved != parent {
				continue
			}
			if uid, err := t.owner(parent); err != nil || uid != 0 {
				continue
			}
			if err := os.Lchown(t.real(parent), u.UID, u.GID); err != nil {
				return err
			}
		}
	}
	return os.Lchown(t.real(dir), u.UID, u.GID)
}

// MakeDir creates a working directory if it is missing. With a caller, the directory
// is theirs, and in a mount it is made with their rights rather than ours. No
// process may be running in the sandbox.
func (s System) MakeDir(dir string, caller *User) error {
	if info, err := os.Stat(s.real(dir)); err == nil && info.IsDir() {
		return nil
	}
	mkdir := func() error { return os.MkdirAll(s.real(dir), 0o755) }
	if caller == nil {
		return mkdir()
	}
	t, err := s.tree()
	if err != nil {
		return err
	}
	if resolved, ok := t.own(dir); ok {
		return t.give(resolved, *caller)
	}
	return as(*caller, mkdir)
}

// as runs fn with u's rights to files, on a thread that ends with it.
func as(u User, fn func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		// These calls report no failure, but each returns the id that was in force.
		_, _ = unix.SetfsgidRetGid(u.GID)
		_, _ = unix.SetfsuidRetUid(u.UID)
		gid, _ := unix.SetfsgidRetGid(u.GID)
		uid, _ := unix.SetfsuidRetUid(u.UID)
		if uid != u.UID || gid != u.GID {
			result <- fmt.Errorf("cannot act as %d:%d", u.UID, u.GID)
			return
		}
		result <- fn()
	}()
	return <-result
}
