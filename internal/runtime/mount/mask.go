package mount

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A mask hides a path: an empty, read-only file or directory is mounted over it, wherever the
// sandbox would find it. The directories on the way are pinned, as for a guard, or the sandbox
// could move the path to where the next start's patterns miss it.

const (
	// BlanksName is the name of Request.Blanks in a home.
	BlanksName = "blanks"

	blankFile, blankDir = "file", "dir" // in Request.Blanks
	maxNamedMasks       = 10
)

// ErrNotHidden is wrapped by the error of a Reuse that would show a path which is to be hidden.
var ErrNotHidden = errors.New("is to be hidden, but is newer than the sandbox's mounts; move it away for the start, or make a new sandbox")

type mask struct {
	Mount
	hidden string // on the host
}

// hideAll masks what the mounts' patterns match.
func (g *guards) hideAll(blanks string) error {
	files, err := g.findHidden()
	if err != nil || len(files) == 0 {
		return err
	} else if !filepath.IsAbs(blanks) {
		return errors.New("this runtime cannot hide paths")
	}
	for _, file := range files {
		if err := g.hide(file, blanks); err != nil {
			return fmt.Errorf("cannot hide %q: %w", file.path, err)
		}
	}
	maps.DeleteFunc(g.masks, func(target string, _ mask) bool { return g.masked(path.Dir(target)) })
	maps.DeleteFunc(g.binds, func(target string, _ bind) bool { return g.masked(target) })
	g.markers = slices.DeleteFunc(g.markers, func(m Mount) bool { return g.masked(m.Target) })
	if len(g.binds)+len(g.masks) > maxBinds {
		return fmt.Errorf("hiding would take over %d mounts; hide whole directories, or narrow the patterns", maxBinds)
	}
	targets := slices.Sorted(maps.Keys(g.masks))
	if len(targets) > maxNamedMasks {
		targets = append(targets[:maxNamedMasks], fmt.Sprintf("and %d more", len(targets)-maxNamedMasks))
	}
	if len(targets) > 0 {
		g.notef("hidden from the sandbox: %q. Replacing one from the host, as many editors do to save, reveals it for a moment and stops the sandbox", strings.Join(targets, ", "))
	}
	return nil
}

func (g *guards) hide(file hostFile, blanks string) error {
	blank := blankFile
	if file.info.IsDir() {
		blank = blankDir
	} else if st, ok := file.info.Sys().(*syscall.Stat_t); ok && st.Nlink > 1 {
		g.notef("%q has another name, a hard link, which is hidden only if a pattern matches that too", file.path)
	}
	for _, m := range g.mounts {
		if m.Source == "" {
			continue
		}
		if _, inside := file.contains(m.Source); inside {
			return fmt.Errorf("the mount of %s at %s would show it; remove one of the two", m.name, m.Target)
		}
		rel, inside := m.dir.contains(file.path)
		for dir := path.Dir(rel); inside && dir != "." && !m.ReadOnly; dir = path.Dir(dir) {
			if pin := (bind{in: m, rel: dir}); g.binds[pin.target()].in == nil {
				g.add(pin)
			}
		}
	}
	for _, target := range g.places(file) {
		if i := slices.IndexFunc(g.mounts, func(m *userMount) bool { return Within(m.Target, target) }); i >= 0 {
			return fmt.Errorf("the mount at %s would lie in it; remove one of the two", g.mounts[i].Target)
		}
		g.masks[target] = mask{Mount{Source: filepath.Join(blanks, blank), Target: target, ReadOnly: true}, file.path}
	}
	return nil
}

// masked reports whether a path in the sandbox is a mask's, or lies in one.
func (g *guards) masked(target string) bool {
	for ; target != "/"; target = path.Dir(target) {
		if _, ok := g.masks[target]; ok {
			return true
		}
	}
	return false
}

// Hides reports whether the plan has a mask.
func (p *Plan) Hides() bool { return p.masked }

func (p *Plan) isMask(m Mount) bool { return p.blanks != "" && filepath.Dir(m.Source) == p.blanks }

// makeBlanks makes what the masks show.
func (p *Plan) makeBlanks() error {
	err := os.MkdirAll(filepath.Join(p.blanks, blankDir), 0o755)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(p.blanks, blankFile), os.O_RDONLY|os.O_CREATE, 0o444)
	if err != nil {
		return err
	}
	return errors.Join(f.Chmod(0o444), f.Close(), os.Chmod(filepath.Join(p.blanks, blankDir), 0o555)) // whatever the umask
}

// maskStillFits accepts a mask of an earlier plan, whose path the host has removed since.
func (p *Plan) maskStillFits(old Mount) bool {
	in, rel := mountAt(p.asked, old.Target)
	if in == nil || in.Source == "" {
		return false
	}
	source := filepath.Join(in.Source, rel)
	_, err := os.Lstat(source)
	if r := trace(source); !errors.Is(err, fs.ErrNotExist) || r.err != nil || r.end.path != source {
		return false
	}
	p.addStandIns(in, source) // or the engine would leave a mount point of root's there
	if last := len(p.standIns) - 1; last >= 0 && p.standIns[last].source() == source && filepath.Base(old.Source) == blankFile {
		p.standIns[last].create = emptyFile
	}
	p.swappable, p.masked = append(p.swappable, in.wayTo(source)...), true
	return true
}
