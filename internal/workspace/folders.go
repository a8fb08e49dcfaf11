package workspace

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// folders opens the folders of the user's checkout without following any link, not even one
// that stays in it, which could lead to .git. It keeps the way to the last one open.
type folders struct {
	root  *os.Root
	names []string
	dirs  []*os.Root
	// inTheWay is what kept the last call of open from its folder, or "" if that is only missing.
	inTheWay string
}

// open returns a folder, which lasts until the next call, or nil if there is none.
func (f *folders) open(name string) (*os.Root, error) { return f.walk(name, nil) }

// walk is open, but calls create, unless that is nil, for each folder that is missing.
func (f *folders) walk(name string, create func(in *os.Root, base, full string) error) (*os.Root, error) {
	names := strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
	shared := 0
	for shared < min(len(names), len(f.names)) && names[shared] == f.names[shared] {
		shared++
	}
	f.closeFrom(shared)
	f.inTheWay = ""
	dir := f.root
	if shared > 0 {
		dir = f.dirs[shared-1]
	}
	for i, base := range names[shared:] {
		full := strings.Join(names[:shared+i+1], "/")
		seen, err := dir.Lstat(base)
		if errors.Is(err, fs.ErrNotExist) {
			if create == nil {
				return nil, nil
			} else if err = create(dir, base, full); err == nil {
				seen, err = dir.Lstat(base)
			}
		}
		if err != nil {
			return nil, err
		} else if !seen.IsDir() {
			f.inTheWay = full
			return nil, nil
		}
		if dir, err = dir.OpenRoot(base); err != nil {
			return nil, err
		}
		if opened, err := dir.Stat("."); err != nil || !os.SameFile(seen, opened) {
			return nil, cmp.Or(dir.Close(), err, errors.New(shown(full)+" was replaced just now"))
		}
		f.names, f.dirs = append(f.names, base), append(f.dirs, dir)
	}
	return dir, nil
}

// maxGitFile bounds what readGitFile reads.
const maxGitFile = 16 << 20

// readGitFile returns a regular file in git's folder, or nil. It follows no link, since a sandbox
// that had the checkout mounted could have left one there, to any file of the user's.
func readGitFile(gitDir, name string) []byte {
	root, err := os.OpenRoot(gitDir)
	if err != nil {
		return nil
	}
	defer root.Close()
	f := folders{root: root}
	defer f.close()
	dir, _ := f.open(parent(name))
	if dir == nil {
		return nil
	}
	seen, err := dir.Lstat(path.Base(name))
	if err != nil || !seen.Mode().IsRegular() || seen.Size() > maxGitFile {
		return nil
	}
	in, err := dir.OpenFile(path.Base(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer in.Close()
	if opened, err := in.Stat(); err != nil || !os.SameFile(seen, opened) {
		return nil
	}
	content, _ := io.ReadAll(io.LimitReader(in, maxGitFile))
	return content
}

func (f *folders) closeFrom(depth int) {
	for _, dir := range f.dirs[depth:] {
		_ = dir.Close() // it was only read
	}
	f.names, f.dirs = f.names[:depth], f.dirs[:depth]
}

func (f *folders) close() { f.closeFrom(0) }
