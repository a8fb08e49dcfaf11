package workspace

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"sallyport/internal/workspace/gitindex"
)

// move takes the checkout's HEAD and its index to another commit. It writes no file of the working tree.
type move struct {
	*checkout
	from     git // which has the objects
	to       string
	replayed bool
	index    []change
	skipped  []string // the paths among those that stay out of a sparse checkout
}

func (r *Review) planMove(ctx context.Context, w *writer) (m *move, err error) {
	m = &move{from: r.objects.git}
	if m.checkout, err = r.openTarget(ctx); err != nil {
		return nil, err
	}
	if m.to, m.replayed, err = r.advance(ctx, m.head); err != nil || m.to == m.head {
		return m, err
	}
	if operation := m.unfinished(); operation != "" {
		return nil, conflict("the checkout is in the middle of a %s", operation)
	}
	before, err1 := r.objects.treeOf(ctx, m.head)
	after, err2 := r.objects.treeOf(ctx, m.to)
	entries, err3 := m.checkout.index(ctx)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	staged, skipped := tree{}, map[string]bool{}
	for _, e := range entries {
		if e.Stage > 0 {
			return nil, conflict("%s: the checkout has an unresolved conflict", shown(e.Path))
		}
		staged[e.Path], skipped[e.Path] = e.File, e.SkipWorktree
	}
	var conflicts []string
	for _, c := range before.changesTo(after) {
		ours := staged[c.path]
		merged, ok, err := r.merge(ctx, c.from, ours, c.to)
		switch {
		case err != nil:
			return nil, err
		case ours == file{} && w.tracksUnsent(c):
			conflicts = append(conflicts, shown(c.path)+": a commit adds it, and you have another file there")
		case ok:
		case ours != file{} && ours == r.state.Staged[c.path] || ours == r.state.Base.Files[c.path]:
			merged = c.to // what is staged went into the copy, where the commits have built on it
		default:
			conflicts = append(conflicts, shown(c.path)+": you have staged a change to what a commit changes")
		}
		m.index = append(m.index, change{c.path, ours, merged})
		if staged.set(c.path, merged); skipped[c.path] && merged != (file{}) && !w.writes(c.path) {
			m.skipped = append(m.skipped, c.path)
		}
	}
	if clash := staged.clash(); clash != "" {
		conflicts = append(conflicts, shown(clash)+": it is a file on one side, and a folder on the other")
	}
	if len(conflicts) > 0 {
		return nil, &ConflictError{conflicts}
	}
	return m, nil
}

func (m *move) do(ctx context.Context, undo *[]func() error) error {
	if m.to == m.head {
		return nil
	}
	needed := []string{m.to}
	for _, c := range m.index {
		if hasContent(c.to) {
			needed = append(needed, c.to.ID)
		}
	}
	if err := m.from.sendObjects(ctx, revisions(needed, m.head), m.git); err != nil {
		return err
	}
	setIndex := func(pick func(change) file) error {
		var removals, additions strings.Builder
		for _, c := range m.index {
			if f := pick(c); f == (file{}) {
				fmt.Fprintf(&removals, "0 %s\t%s\x00", zeroID(m.format), c.path)
			} else {
				fmt.Fprintf(&additions, "%o %s\t%s\x00", f.Mode, f.ID, c.path)
			}
		}
		_, err := m.feed(ctx, removals.String()+additions.String(), "update-index", "-z", "--index-info")
		if err == nil && len(m.skipped) > 0 {
			_, err = m.feed(ctx, strings.Join(m.skipped, "\x00"), "update-index", "-z", "--skip-worktree", "--stdin")
		}
		return err
	}
	if err := setIndex(func(c change) file { return c.to }); err != nil {
		return err
	}
	*undo = append(*undo, func() error { return setIndex(func(c change) file { return c.from }) })
	ref := cmp.Or(m.branch, "HEAD")
	if err := m.updateRef(ctx, ref, m.to, m.head); err != nil {
		return err
	}
	*undo = append(*undo, func() error { return m.updateRef(ctx, ref, m.head, m.to) })
	return nil
}

func zeroID(f gitindex.Format) string { return strings.Repeat("0", 2*f.New().Size()) }

// updateRef fails unless the ref is still at from. "" stands for no ref.
func (c *checkout) updateRef(ctx context.Context, ref, to, from string) error {
	zero := zeroID(c.format)
	_, err := c.run(ctx, "update-ref", "--create-reflog", "-m", "launcher apply", ref, cmp.Or(to, zero), cmp.Or(from, zero))
	return err
}
