package mount

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxBinds bounds the guards of one sandbox, whose number an earlier sandbox
// could choose by making repositories.
const maxBinds = 2000

// placeholder says what to create where a guarded path is missing. A missing path
// cannot be bound, and the sandbox would be free to supply it.
type placeholder int

const (
	mustExist placeholder = iota
	emptyFile
	emptyDir
)

// bind is a guard: a path inside a writable mount, mounted onto itself. A mount
// point cannot be renamed or removed, so even a writable bind pins its path.
type bind struct {
	in       *userMount
	rel      string
	readOnly bool
	create   placeholder
}

func (b bind) source() string { return filepath.Join(b.in.Source, b.rel) }
func (b bind) target() string { return path.Join(b.in.Target, b.rel) }

// guardedPath is a path to make read-only.
type guardedPath struct {
	path   string
	what   string
	create placeholder
	kind   kind
}

// kind is the reason for a guard.
type kind int

const (
	ownFile     kind = iota // it decides what later sandboxes may do
	gitCommands             // the host's git takes commands from it; mounts with writable_git are exempt
	gitWorktree             // a worktree of the host depends on it
)

// guards collects the binds for a set of mounts. A host path gets one in every
// writable mount that shows it, since mounts may overlap.
type guards struct {
	mounts         []*userMount
	binds          map[string]bind     // by target
	masks          map[string]mask     // by target
	forcedReadOnly map[*userMount]bool // mounts that lie wholly in something read-only
	markers        []Mount             // guarded files that are shown in a second place
	git            gitNeeds
	notes          []string
}

func (g *guards) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(g.notes, note) {
		g.notes = append(g.notes, note)
	}
}

// protect makes s read-only, pins every directory on the way to it, and returns
// where it really is. No bind's source is ever found by following a link inside
// a writable mount, so none can lie outside that mount.
func (g *guards) protect(s guardedPath) (hostFile, error) {
	r := trace(s.path)
	for _, m := range g.mounts {
		if !m.writableHostPath() || s.kind == gitCommands && m.writableGit {
			continue
		}
		if err := g.protectIn(m, s, r); err != nil {
			fix := "keep it outside the mount, or mount read-only"
			if s.kind == gitCommands {
				fix = "correct that, mount read-only, or set writable_git on the mount"
			}
			return hostFile{}, fmt.Errorf("cannot mount %s writable: %w; %s", m.name, err, fix)
		}
	}
	if len(g.binds) > maxBinds {
		return hostFile{}, fmt.Errorf("the mounts hold too many repositories to guard (over %d paths); mount a narrower directory, mount read-only, or set writable_git", maxBinds)
	}
	return r.end, nil
}

func (g *guards) protectIn(m *userMount, s guardedPath, r route) error {
	for _, step := range r.steps {
		rel, ok := m.dir.contains(step.path)
		if !ok || rel == "." {
			continue
		}
		b := bind{in: m, rel: rel, readOnly: step.path == r.end.path}
		switch {
		case step.isLink():
			return fmt.Errorf("%s is reached through the symbolic link %q, which the sandbox could replace", s.what, step.path)
		case r.err != nil:
			return fmt.Errorf("%s cannot be examined: %q", s.what, r.err.Error())
		case step.info == nil && s.create == mustExist:
			return fmt.Errorf("%s (%q) does not exist, and the sandbox could create it", s.what, s.path)
		case step.info == nil && b.readOnly:
			b.create = s.create
		case step.info == nil:
			b.create = emptyDir
		case step.info.Mode()&fs.ModeType&^fs.ModeDir != 0:
			return fmt.Errorf("%q is neither a file nor a directory", step.path)
		}
		if g.add(b) && b.readOnly && s.kind == ownFile {
			g.notef("%s is read-only in the sandbox, since it is %s", b.target(), s.what)
		}
	}
	if _, ok := r.end.contains(m.Source); ok {
		g.forcedReadOnly[m] = true
		g.notef("%s is read-only in the sandbox, since it is %s", m.Target, s.what)
	}
	return nil
}

// add records b, unless another of the user's mounts covers that place.
func (g *guards) add(b bind) bool {
	target := b.target()
	for _, other := range g.mounts {
		if other != b.in && Within(other.Target, b.in.Target) && Within(target, other.Target) {
			return false
		}
	}
	if !g.binds[target].readOnly {
		g.binds[target] = b
	}
	return true
}

// redundant reports whether b lies in something read-only. Such a bind must be
// dropped: a pin there would be a writable hole.
func (g *guards) redundant(b bind) bool {
	for rel := path.Dir(b.rel); rel != "."; rel = path.Dir(rel) {
		if g.binds[path.Join(b.in.Target, rel)].readOnly {
			return true
		}
	}
	return g.forcedReadOnly[b.in]
}

func (g *guards) plan() *Plan {
	p := &Plan{Mounts: g.markers, Notes: g.notes, asked: g.mounts, git: g.git, masked: len(g.masks) > 0}
	for _, m := range g.mounts {
		final := m.Mount
		final.ReadOnly = m.ReadOnly || g.forcedReadOnly[m]
		p.Mounts = append(p.Mounts, final)
		p.swappable = append(p.swappable, m.swappable...)
		for _, marker := range g.markers {
			p.swappable = append(p.swappable, m.wayTo(marker.Source)...)
		}
	}
	for _, m := range g.masks {
		p.Mounts = append(p.Mounts, m.Mount)
		for _, in := range g.mounts {
			p.swappable = append(p.swappable, in.wayTo(m.hidden)...)
		}
	}
	// In sorted order a directory comes before what it holds.
	for _, target := range slices.Sorted(maps.Keys(g.binds)) {
		if b := g.binds[target]; !g.redundant(b) {
			p.binds = append(p.binds, b)
			p.swappable = append(p.swappable, b.source())
			p.Mounts = append(p.Mounts, Mount{Source: b.source(), Target: target, ReadOnly: b.readOnly})
		}
	}
	slices.SortFunc(p.Mounts, func(a, b Mount) int {
		return cmp.Or(strings.Count(a.Target, "/")-strings.Count(b.Target, "/"), strings.Compare(a.Target, b.Target))
	})
	return p
}
