package safepath

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

const maxLinks = 40 // as in the kernel

// Root is a file or directory that a View permits. Its Path is clean and has no links.
type Root struct {
	Path     string
	ReadOnly bool
}

// View is the part of the file system that an operation may touch.
type View struct {
	Base  string // where relative paths start
	Roots []Root
	// shell follows a shell in four things: /dev/null can be read and written, a file with several
	// names keeps them, a file's name cannot end in a slash, and fs.protected_symlinks holds.
	shell bool
}

// AsShell returns v widened to the whole file system, which it treats as a shell does. The roots
// of v keep their meaning.
func (v View) AsShell() View {
	return View{Base: v.Base, Roots: append(slices.Clip(v.Roots), Root{Path: "/"}), shell: true}
}

// Unconfined returns a View that confines nothing.
func Unconfined(base string) View { return View{Base: base, Roots: []Root{{Path: "/"}}} }

// Intent says what a path is wanted for. The zero value is to read what it leads to.
type Intent int

// The parts of an Intent.
const (
	NoFollow Intent = 1 << iota // a link at the end is the file itself
	Change                      // refuse a read-only root
	Parents                     // make missing parents; implies Change
	Regular                     // a regular file is to be written
)

// Within reports whether the clean path p is dir or below it.
func Within(p, dir string) bool {
	return p == dir || dir == "/" || strings.HasPrefix(p, dir+"/")
}

// Abs returns name as an absolute path, with its links and dots as they are.
func (v View) Abs(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(v.Base, "/") + "/" + name
}

// Resolve returns the path without links that name leads to. It need not exist.
func (v View) Resolve(name string, intent Intent) (string, error) {
	if name == "" || len(name) >= unix.PathMax || strings.Contains(name, "\x00") {
		return "", fileerr.Errorf(files.InvalidPath, "", "a path has 1 to %d bytes, none of them NUL", unix.PathMax-1)
	}
	if v.shell && intent&Regular != 0 && strings.HasSuffix(name, "/") {
		return "", unix.EISDIR
	}
	if v.shell && intent&NoFollow == 0 {
		// The kernel may refuse to follow another user's link in a directory such as /tmp.
		if _, err := os.Stat(v.Abs(name)); errors.Is(err, unix.EACCES) {
			return "", err
		}
	}
	resolved, err := ResolveLinks(v.Abs(name), intent&NoFollow == 0, readlink)
	// The roots are checked before err, so that an error tells nothing about files outside them.
	if refused := v.Check(resolved, intent); refused != nil {
		return "", refused
	}
	return resolved, err
}

// ResolveLinks returns the path without links that the absolute path name leads to. That need
// not exist. With an error, it returns the path at which it stopped.
func ResolveLinks(name string, followLast bool, readlink func(string) (string, error)) (string, error) {
	resolved, rest := "/", strings.Split(strings.TrimRight(name, "/"), "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if len(rest) == 0 && !followLast {
			return next, nil
		}
		target, err := readlink(next)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			resolved = next
			continue
		} else if err != nil {
			return next, err
		}
		links++
		if links > maxLinks {
			return next, unix.ELOOP
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}

// Check tests a resolved path against the innermost root that holds it, and refuses the agent's own in /proc.
func (v View) Check(resolved string, intent Intent) error {
	var found Root
	for _, root := range v.Roots {
		inner := len(root.Path) > len(found.Path) || root.Path == found.Path && root.ReadOnly
		if inner && Within(resolved, root.Path) {
			found = root
		}
	}
	switch {
	case found.Path == "":
		return fileerr.Errorf(files.InvalidPath, "", "it leads outside the workspace (%s), the mounts and the extra paths", v.Base)
	case found.ReadOnly && intent&(Change|Parents) != 0:
		return fileerr.Errorf(files.ReadOnly, "", "%s is mounted read-only", found.Path)
	}
	return checkNotOwn(resolved, intent)
}

// Find returns the place that name leads to. Its directory exists; the file need not.
// The caller closes it.
func (v View) Find(name string, intent Intent) (*Place, error) {
	resolved, err := v.Resolve(name, intent)
	if err != nil {
		return nil, err
	}
	return v.openPlace(resolved, intent)
}

func (v View) openPlace(resolved string, intent Intent) (*Place, error) {
	dir, err := openat(unix.AT_FDCWD, "/", pathOnly, 0)
	if err != nil {
		return nil, err
	}
	p := &Place{Path: "/", dir: dir, name: "."}
	if resolved == "/" {
		return p, nil
	}
	for name := range strings.SplitSeq(resolved[1:], "/") {
		dir, err := openat(p.dir, p.name, pathOnly, 0)
		if errors.Is(err, unix.ENOENT) && intent&Parents != 0 && v.Check(p.Path, Change) == nil {
			if err = p.Mkdir(0o755); err == nil {
				dir, err = openat(p.dir, p.name, pathOnly, 0)
			}
		}
		p.Close()
		if err != nil {
			return nil, err
		}
		p = &Place{Path: path.Join(p.Path, name), dir: dir, name: name, shell: v.shell}
	}
	if err := checkNotOwn(p.Path, intent); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// At runs fn on the place that name leads to. An error is a *files.Error about name.
func (v View) At(name files.Path, intent Intent, fn func(*Place) error) error {
	p, err := v.Find(string(name), intent)
	if err == nil {
		defer p.Close()
		err = fn(p)
	}
	if err != nil {
		return fileerr.Classify(name, err)
	}
	return nil
}
