package mount

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Reuse holds the binds that a stopped sandbox was made with, and will get again, to this
// newer plan. It returns notes on the guards that they lack. Call it before Prepare,
// and RemoveStandIns after the start.
func (p *Plan) Reuse(made []Mount) (notes []string, err error) {
	for _, m := range made {
		if !p.stillFits(m) {
			return nil, fmt.Errorf("its mount of %q is no longer what it was", m.Source)
		}
	}
	for _, m := range p.Mounts {
		if p.isMask(m) && !slices.Contains(made, m) {
			return nil, fmt.Errorf("%q %w", m.Target, ErrNotHidden)
		}
		if m.ReadOnly && m.Volume == "" && !slices.Contains(made, m) {
			notes = append(notes, fmt.Sprintf("the guard of %q is newer than the sandbox, so it is not read-only there; only a new sandbox would protect it", m.Source))
		}
	}
	return notes, nil
}

// stillFits accepts a bind that the plan has too, and a guard of an earlier plan: a path
// bound onto itself, with no link on the way, shows nothing that its mount does not.
func (p *Plan) stillFits(old Mount) bool {
	if slices.Contains(p.Mounts, old) {
		return true
	}
	if p.isMask(old) {
		return p.maskStillFits(old)
	}
	r := trace(old.Source)
	missing := r.end.info == nil
	in, rel := mountAt(p.asked, old.Target)
	if missing && old.ReadOnly && in == nil { // a worktree's marker, which is shown outside the mounts
		if i := slices.IndexFunc(p.asked, func(m *userMount) bool { return m.canWrite(old.Source) }); i >= 0 {
			in = p.asked[i]
			rel, _ = in.dir.contains(old.Source)
		}
	}
	if in == nil || in.Source == "" || old.Source != filepath.Join(in.Source, rel) || r.end.path != old.Source || r.err != nil {
		return false
	}
	if !old.ReadOnly && slices.ContainsFunc(p.Mounts, func(m Mount) bool { return m.Target == in.Target && m.ReadOnly }) {
		return false
	}
	if missing {
		p.addStandIns(in, old.Source)
	}
	p.swappable = append(p.swappable, in.wayTo(old.Source)...)
	return true
}

// addStandIns has Prepare make a guarded path that the host has removed, as with a worktree
// or a clone, since an engine starts nothing that lacks the source of a bind.
func (p *Plan) addStandIns(in *userMount, source string) {
	for _, path := range slices.Backward(in.wayTo(source)) {
		if exists(path) || slices.ContainsFunc(slices.Concat(p.binds, p.standIns), func(b bind) bool { return b.source() == path }) {
			continue
		}
		b := bind{in: in, create: emptyDir} // which does for any path that is bound onto itself
		b.rel, _ = in.dir.contains(path)
		if path == source && filepath.Base(path) == "gitdir" { // a marker is bound onto a file
			b.create = emptyFile
		}
		p.standIns = append(p.standIns, b)
	}
}

// RemoveStandIns removes what Prepare made for Reuse, if it is still empty. Linux then drops
// those binds, as it would have if the sandbox had been running when the paths were removed.
func (p *Plan) RemoveStandIns() {
	for _, b := range slices.Backward(p.standIns) {
		root, err := os.OpenRoot(b.in.Source)
		if err != nil {
			continue
		}
		if info, err := root.Lstat(b.rel); err == nil && (info.IsDir() || info.Size() == 0) {
			_ = root.Remove(b.rel) // it fails for a directory that someone has filled
		}
		_ = root.Close()
	}
}
