package archive

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

var errMoved = fileerr.Errorf(files.Failed, "", "it was replaced while in use; try again")

// openDir opens the directory name in parent, and refuses a link to one.
func openDir(parent *os.Root, name string) (*os.Root, error) {
	want, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	} else if !want.IsDir() {
		return nil, syscall.ENOTDIR
	}
	// The dot makes the open fail, and not wait, if a FIFO has been swapped in.
	dir, err := parent.OpenRoot(name + "/.")
	if err != nil {
		return nil, err
	}
	if got, err := dir.Stat("."); err != nil || !os.SameFile(got, want) {
		return nil, errors.Join(errMoved, dir.Close())
	}
	return dir, nil
}

// dirStack keeps open the directories on the way to the latest entry.
type dirStack struct {
	dirs  []*os.Root // dirs[0] is the caller's, and dirs[i+1] is names[i] in dirs[i]
	names []string
}

// openPath returns the directory that names lead to. It asks missing, if that is not
// nil, to make any that is not there.
func (t *dirStack) openPath(names []string, missing func(parent *os.Root, full string) error) (*os.Root, error) {
	shared := 0
	for shared < min(len(names), len(t.names)) && names[shared] == t.names[shared] {
		shared++
	}
	t.popTo(shared)
	for i := shared; i < len(names); i++ {
		dir, err := openDir(t.dirs[i], names[i])
		if errors.Is(err, fs.ErrNotExist) && missing != nil {
			err = missing(t.dirs[i], path.Join(names[:i+1]...))
			if err == nil {
				dir, err = openDir(t.dirs[i], names[i])
			}
		}
		if err != nil {
			return nil, err
		}
		t.dirs, t.names = append(t.dirs, dir), append(t.names, names[i])
	}
	return t.dirs[len(names)], nil
}

func (t *dirStack) popTo(depth int) {
	for _, dir := range t.dirs[depth+1:] {
		_ = dir.Close() // nothing was written through it
	}
	t.dirs, t.names = t.dirs[:depth+1], t.names[:depth]
}
