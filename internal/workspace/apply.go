package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sallyport/internal/workspace/gitindex"
)

// ApplyOptions say what to bring, and where.
type ApplyOptions struct {
	Branch    string // a branch to make, in place of changing the checkout
	NoCommits bool   // only the files
	Unseen    bool   // also if the copy has changed since MarkShown
	// Before sees the review before anything is changed.
	Before func(*Review)
}

// ErrCommits is Apply's error for commits that cannot be read.
var ErrCommits = errors.New("the copy's commits cannot be applied")

// Apply brings the copy's work to the folder that it was made of, and says what it did.
// After an error that folder is as it was.
func (s Store) Apply(ctx context.Context, scanner Scanner, o ApplyOptions) (outcome string, err error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock() //nolint:errcheck // it only closes a folder
	r, err := s.Review(ctx, scanner)
	if err != nil {
		return "", err
	}
	defer r.Close()
	if r.state.Plain && o.Branch != "" {
		return "", fmt.Errorf("%s is a plain folder, which has no branches; leave --branch out", r.state.Root)
	}
	if err := r.checkShown(); err != nil && !o.Unseen {
		return "", err
	}
	if r.state.Plain {
		r.commits, r.rewinds = nil, false
	} else if o.NoCommits {
		r.now.Head, r.commits, r.rewinds = r.state.Base.Head, nil, false
	} else if r.Unreadable != nil {
		return "", fmt.Errorf("%w: %w", ErrCommits, r.Unreadable)
	}
	o.Before(r)
	if o.Branch != "" {
		outcome, err = r.toBranch(ctx, o.Branch)
	} else {
		outcome, err = r.toCheckout(ctx)
	}
	if err != nil {
		return "", err
	}
	return outcome, r.forgetShown()
}

// openTarget opens the user's repository, and lets the review read its objects.
func (r *Review) openTarget(ctx context.Context) (*checkout, error) {
	c, err := openCheckout(ctx, r.state.Root)
	if err != nil {
		return nil, fmt.Errorf("%s is no longer a checkout: %w", r.state.Root, err)
	}
	r.objects.stopReader()
	shallow, _ := os.ReadFile(filepath.Join(c.commonDir, "shallow"))
	_, err = newBare(r.objects.dir, r.state.Format, slices.Concat(r.state.Shallow, shallow), r.store.file("objects"), filepath.Join(c.commonDir, "objects"))
	return c, err
}

// keepObjects moves the review's objects into the store, for the state that is about to name them.
func (r *Review) keepObjects(ctx context.Context) error {
	if err := r.objects.flush(ctx); err != nil {
		return err
	}
	r.objects.stopReader()
	for _, ending := range []string{".pack", ".idx"} { // a pack counts once it has its index
		names, _ := filepath.Glob(literal(r.objects.dir) + "/objects/pack/*" + ending)
		for _, name := range names {
			if err := os.Rename(name, r.store.file("objects", "pack", filepath.Base(name))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Review) toCheckout(ctx context.Context) (outcome string, err error) {
	if r.Empty() && !r.rewinds {
		return "there is nothing to apply", nil
	}
	root, err := os.OpenRoot(r.state.Root)
	if err != nil {
		return "", fmt.Errorf("the folder that was copied is gone: %w", err)
	}
	defer root.Close()
	w := &writer{Review: r, folders: folders{root: root}}
	defer w.folders.close()
	failed := w.plan(ctx)
	if _, conflicts := errors.AsType[*ConflictError](failed); failed != nil && !conflicts {
		return "", failed
	}
	var move *move
	if !r.state.Plain && r.now.Head != r.state.Base.Head {
		move, err = r.planMove(ctx, w)
	}
	if err = cmp.Or(failed, err); err != nil {
		return "", err
	}
	if err := r.keepObjects(ctx); err != nil {
		return "", err
	}
	defer w.cleanUp()
	if err := w.stage(ctx); err != nil {
		return "", fmt.Errorf("nothing was changed: %w", err)
	}

	ctx = context.WithoutCancel(ctx) // from here on it is all or nothing
	after := *r.state
	after.Base, after.Tips = r.now, append(slices.Clip(after.Tips), r.now.Head)
	if move != nil {
		err = move.do(ctx, &w.undo)
	}
	if err == nil {
		err = w.write()
	}
	if err == nil {
		err = r.store.save(&after)
	}
	if err != nil {
		return "", w.rollBack(err)
	}
	outcome = fmt.Sprintf("applied %s to %s", r.Amount(), r.state.Root)
	if move != nil && move.to != move.head {
		outcome += fmt.Sprintf("; %s is now at %.12s", shown(cmp.Or(shortRef(move.branch), "HEAD")), move.to)
		if move.replayed {
			outcome += ", with the commits made again on top of yours"
		}
	}
	return outcome, nil
}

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
		// What was staged when the copy was made has gone into it, and the commits supersede it.
		merged, ok := c.to, ours != file{} && ours == r.state.Staged[c.path] || ours == r.state.Base.Files[c.path]
		if !ok {
			if merged, ok, err = r.merge(ctx, c.from, ours, c.to); err != nil {
				return nil, err
			}
		}
		if !ok {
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
