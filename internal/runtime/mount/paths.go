package mount

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// place is a host path with no symbolic link before its last element.
type place struct {
	path string
	info fs.FileInfo // nil if nothing could be seen there
}

func placeOf(path string) place {
	info, err := os.Lstat(path)
	if err != nil {
		return place{path: path}
	}
	return place{path, info}
}

// holds returns where path, which has no links before its last element, lies in
// p: "." if it is p. Files are compared as well as names, since a bind mount or a
// file system that ignores case gives one directory several names.
func (p place) holds(path string) (rel string, ok bool) {
	if rel, ok := below(path, p.path); ok || p.info == nil {
		return rel, ok
	}
	for dir := path; ; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && os.SameFile(info, p.info) {
			return below(path, dir)
		}
		if dir == "/" {
			return "", false
		}
	}
}

// below compares two clean, absolute paths by name alone.
func below(path, dir string) (rel string, ok bool) {
	if path == dir {
		return ".", true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// route is the way that the kernel takes to a path. Whoever can replace any step
// of it decides what the path means.
type route struct {
	steps []place // every directory and link passed, and then the end
	end   place
	// err is the first failure other than a missing file. The steps after it
	// were taken by name alone.
	err error
}

// trace follows an absolute path, which need not be clean or exist.
func trace(path string) route {
	var r route
	at, links := "/", 0
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		next := filepath.Join(at, name)
		if name == "" || name == "." || name == ".." {
			at = next
			continue
		}
		info, err := os.Lstat(next)
		r.steps = append(r.steps, place{next, info})
		if err == nil && isLink(info) {
			var target string
			if links++; links > maxLinks {
				err = &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
			} else if target, err = os.Readlink(next); err == nil {
				if filepath.IsAbs(target) {
					at = "/"
				}
				rest = append(strings.Split(target, "/"), rest...)
				continue
			}
		}
		if r.err == nil && err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.err = err
		}
		at = next
	}
	r.end = placeOf(at)
	return r
}

// from returns path as seen from dir. Unlike filepath.Join it keeps "..", whose
// meaning depends on the links before it.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

func isLink(info fs.FileInfo) bool { return info.Mode()&fs.ModeSymlink != 0 }

func (p place) isDir() bool { return p.info != nil && p.info.IsDir() }
