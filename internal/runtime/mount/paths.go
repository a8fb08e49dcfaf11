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

// hostFile is a host path with no symbolic link before its last element.
type hostFile struct {
	path string
	info fs.FileInfo // nil if nothing could be seen there
}

func statHostFile(path string) hostFile {
	info, _ := os.Lstat(path)
	return hostFile{path, info}
}

// contains reports whether path, which has no links before its last element, lies in p,
// and where: "." if it is p. Files are compared as well as names, since a bind mount
// or a file system that ignores case gives one directory several names.
func (p hostFile) contains(path string) (rel string, ok bool) {
	if rel, ok := relativeTo(path, p.path); ok || p.info == nil {
		return rel, ok
	}
	for dir := path; ; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && os.SameFile(info, p.info) {
			return relativeTo(path, dir)
		}
		if dir == "/" {
			return "", false
		}
	}
}

// relativeTo returns path relative to dir, if it lies there. It compares names alone.
func relativeTo(path, dir string) (rel string, ok bool) {
	if path == dir {
		return ".", true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// Within reports whether path is dir or lies in it, by name alone. Both must be clean and absolute.
func Within(path, dir string) bool {
	_, ok := relativeTo(path, dir)
	return ok
}

// route is the way that the kernel takes to a path. Whoever can replace any step
// of it decides what the path means.
type route struct {
	steps []hostFile // every directory and link passed, and then the end
	end   hostFile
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
		step := hostFile{next, info}
		r.steps = append(r.steps, step)
		if step.isLink() {
			var target string
			links++
			if links > maxLinks {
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
	r.end = statHostFile(at)
	return r
}

// joinUncleaned returns path as seen from dir. Unlike filepath.Join it keeps "..", whose
// meaning depends on the links before it.
func joinUncleaned(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

func (p hostFile) isLink() bool { return p.info != nil && p.info.Mode()&fs.ModeSymlink != 0 }

func (p hostFile) isDir() bool { return p.info != nil && p.info.IsDir() }
