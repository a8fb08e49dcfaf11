package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"sallyport/internal/errkind"
	"sallyport/internal/workspace/gitindex"
	"sallyport/internal/workspace/ignore"
)

// The limits of what is copied, beside the history.
const (
	maxFiles      = 1_000_000
	maxPlainFiles = 200_000 // a larger plain folder is more likely a mistake than a project
	maxCopyBytes  = 20 << 30
)

// Options say what to copy.
type Options struct {
	Dir string
	// Hide are patterns of package hide. They count from the top, and from Dir too.
	Hide []string
	// Mounted are paths in the copy that something else covers.
	Mounted []string
	// Private are paths of the host that stay out, and Guarded are those whose changes are flagged.
	Private, Guarded []string
}

// Source is a folder that is ready to be sent.
type Source struct {
	Notes []string // for the user

	store Store
	state state
	repos []*repository // the top first
}

// repository is the top of what is copied, or a repository within it.
type repository struct {
	*checkout
	prefix  string // its folder; "" for the top
	plain   bool
	entries []gitindex.Entry
	files   []string // tracked or not
	refs    string   // as in packed-refs
	packDir string
	stored  map[string]bool // the files that are sent as git stores them, and whether each is surely unchanged
}

// Prepare lists a folder and packs its history. It needs no sandbox, so it can run while that starts.
func Prepare(ctx context.Context, store Store, o Options) (*Source, error) {
	folder, err := Find(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	s := &Source{store: store, state: state{
		Root: folder.Root, Plain: folder.Plain, Format: gitindex.SHA1, Guarded: o.Guarded,
		Exclude: map[string]string{}, Nested: map[string]bool{}, Staged: tree{}, Absent: tree{},
	}}
	top := &repository{plain: folder.Plain, packDir: store.file("objects", "pack")}
	if !folder.Plain {
		if top.checkout, err = openCheckout(ctx, folder.Root); err != nil {
			return nil, err
		}
		s.state.Format, s.state.Start.Head = top.format, top.head
		s.state.Shallow, _ = os.ReadFile(filepath.Join(top.commonDir, "shallow"))
		o.Private = append(slices.Clip(o.Private), top.gitDir, top.commonDir) // which need not be named .git
	}
	if err := s.hide(folder, o); err != nil {
		return nil, err
	}
	if _, err := newBare(string(store), s.state.Format, s.state.Shallow); err != nil {
		return nil, err
	}
	if err := s.add(ctx, top); err != nil {
		return nil, fmt.Errorf("cannot copy %s: %w", folder.Root, err)
	}
	for _, mounted := range o.Mounted { // the engine leaves an empty file where it mounts one
		s.state.Exclude[""] += ignore.Literal(mounted) + "\n"
	}
	return s, nil
}

func (s *Source) hide(folder Folder, o Options) error {
	hidden := slices.Clone(o.Hide)
	for _, pattern := range o.Hide {
		if folder.Subfolder != "" {
			hidden = append(hidden, literal(folder.Subfolder)+"/"+pattern)
		}
	}
	for _, private := range o.Private {
		if _, inside := below(resolved(private), folder.Root); inside && !folder.isWorktreeOf(private) {
			return errkind.Invalid.Errorf("%s is not copied into a sandbox, since it lies in %s", folder.Root, private)
		} else if rel, inside := below(folder.Root, resolved(private)); inside && rel != ".git" {
			hidden = append(hidden, literal(rel))
		}
	}
	for _, mounted := range o.Mounted {
		hidden = append(hidden, literal(mounted))
	}
	s.state.Hidden = hidden
	return nil
}

// literal returns the pattern of package hide for one path.
var literal = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace

// isWorktreeOf reports whether dir is a bare repository, in which people often keep its worktrees.
func (f Folder) isWorktreeOf(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "worktrees"))
	return !f.Plain && err == nil
}

// add lists and packs a repository, and then those within it.
func (s *Source) add(ctx context.Context, r *repository) (err error) {
	s.repos = append(s.repos, r)
	if r.plain {
		r.checkout = &checkout{git: userGit(s.state.Root), format: gitindex.SHA1, branch: "refs/heads/main", gitDir: s.store.file("none"), commonDir: s.store.file("none")}
		r.env = append(r.env, "GIT_DIR="+string(s.store), "GIT_WORK_TREE="+s.state.Root)
		if r.checkout.settings, err = r.readSettings(ctx); err != nil {
			return err
		}
	}
	s.state.Exclude[r.prefix] = r.checkout.settings.excludes(r.dir, r.commonDir)
	var untracked string
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		untracked, err = r.run(groupCtx, "ls-files", "-z", "--others", "--exclude-standard")
		return err
	})
	if !r.plain {
		group.Go(func() error { return s.packHistory(groupCtx, r) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var nested []string
	for _, e := range r.entries {
		if e.Mode == gitindex.Submodule {
			nested = append(nested, e.Path)
		} else {
			r.files = append(r.files, e.Path)
		}
	}
	for _, name := range fields(untracked) {
		if dir, isRepository := strings.CutSuffix(name, "/"); isRepository {
			nested = append(nested, dir)
		} else {
			r.files = append(r.files, name)
		}
	}
	slices.Sort(r.files)
	r.files = slices.DeleteFunc(slices.Compact(r.files), func(name string) bool { return s.state.hides(path.Join(r.prefix, name)) })
	limit := maxFiles
	if r.plain {
		limit = maxPlainFiles
	}
	if len(r.files) > limit {
		return errkind.Invalid.Errorf("it has over %d files; go to a project's folder, or list what is not needed in .gitignore", limit)
	}
	for _, dir := range slices.Compact(nested) {
		if err := s.addNested(ctx, r, dir); err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
	}
	return nil
}

// addNested adds a submodule or another repository, unless it is a worktree of the outer one.
func (s *Source) addNested(ctx context.Context, outer *repository, dir string) error {
	prefix, root := path.Join(outer.prefix, dir), filepath.Join(outer.dir, dir)
	if _, err := os.Lstat(filepath.Join(root, ".git")); err != nil || resolved(root) != root || s.state.hides(prefix) {
		return nil
	}
	c, err := openCheckout(ctx, root)
	if err != nil {
		s.Notes = append(s.Notes, fmt.Sprintf("%s is left out of the copy: %v", prefix, err))
		return ctx.Err()
	} else if c.commonDir == outer.commonDir {
		return nil
	}
	r := &repository{checkout: c, prefix: prefix, packDir: s.store.file("nested", fmt.Sprint(len(s.repos)))}
	if err := os.MkdirAll(r.packDir, 0o700); err != nil {
		return err
	}
	return s.add(ctx, r)
}

// packHistory packs what a clone would have, and what is staged. Stashes, reflogs and objects
// that nothing refers to stay out.
func (s *Source) packHistory(ctx context.Context, r *repository) (err error) {
	if r.refs, err = r.feed(ctx, "", "for-each-ref", "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)", "refs/heads", "refs/tags", "refs/remotes"); err != nil {
		return err
	}
	merging, _ := os.ReadFile(filepath.Join(r.gitDir, "MERGE_HEAD"))
	tips := append(strings.Fields(string(merging)), r.head)
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(r.refs)), func(line string) bool { return line == "\n" })
	for _, line := range lines {
		tips = append(tips, strings.Fields(line)[0])
	}
	r.refs = strings.Join(lines, "")
	slices.Sort(tips)
	tips = slices.Compact(tips)
	if r.prefix == "" {
		s.state.Tips = tips
	} else {
		for _, id := range tips {
			s.state.Nested[id] = true
		}
	}
	staged, err := s.readIndex(ctx, r)
	if err != nil {
		return err
	}
	revs := revisions(slices.Concat(tips, staged))
	if revs == "" {
		return nil
	}
	args := []string{"pack-objects", "--quiet", "--revs", "--window=0", "--delta-base-offset", "--compression=1"}
	if r.isPartial() {
		args = append(args, "--missing=allow-any")
	}
	return r.packInto(ctx, revs, args)
}

func (r *repository) isPartial() bool {
	return slices.ContainsFunc(r.checkout.settings, func(s [2]string) bool {
		return s[0] == "extensions.partialclone" || strings.HasPrefix(s[0], "remote.") && strings.HasSuffix(s[0], ".promisor")
	})
}

// packInto has git write the pack and its index. It first writes them in the object folder,
// so that is one of ours, on the store's file system, with the user's as an alternate.
func (r *repository) packInto(ctx context.Context, revs string, args []string) error {
	objects := r.packDir + "-new"
	defer os.RemoveAll(objects)
	if err := cmp.Or(os.MkdirAll(filepath.Join(objects, "info"), 0o700),
		os.WriteFile(filepath.Join(objects, "info", "alternates"), []byte(filepath.Join(r.commonDir, "objects")), 0o600)); err != nil {
		return err
	}
	g := r.with("core.fsync=none", "pack.packSizeLimit=0", "pack.writeReverseIndex=false")
	g.env = append(slices.Clip(g.env), "GIT_OBJECT_DIRECTORY="+objects)
	_, err := g.feed(ctx, revs, append(args, filepath.Join(r.packDir, "pack"))...)
	return err
}

// readIndex lists the index as the copy is to have it, and returns the contents that only it refers to.
func (s *Source) readIndex(ctx context.Context, r *repository) (staged []string, err error) {
	var committed tree
	var entries []gitindex.Entry
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { committed, err = r.treeOf(groupCtx, r.head); return err })
	group.Go(func() (err error) { entries, err = r.index(groupCtx); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	empty, intended := r.format.ID("blob", nil), map[string]bool{}
	if slices.ContainsFunc(entries, func(e gitindex.Entry) bool { return e.ID == empty && committed[e.Path] != e.File }) {
		out, err := r.run(ctx, "diff-files", "-z", "--name-only", "--diff-filter=A", "--ignore-submodules")
		if err != nil {
			return nil, err
		}
		intended = setOf(fields(out))
	}
	var inHistory []string
	for _, e := range entries {
		name := path.Join(r.prefix, e.Path)
		if s.state.hides(name) {
			if e.File = committed[e.Path]; e.File == (file{}) || len(inHistory) > 0 && inHistory[len(inHistory)-1] == name {
				continue
			}
			e.SkipWorktree, e.Stage, inHistory = true, 0, append(inHistory, name)
		}
		if e.IntentToAdd = intended[e.Path]; e.File != committed[e.Path] && hasContent(e.File) {
			if staged = append(staged, e.ID); r.prefix == "" {
				s.state.Staged[name] = e.File
			}
		}
		r.entries = append(r.entries, e)
	}
	if len(inHistory) > 0 {
		s.Notes = append(s.Notes, "warning: hidden, but committed, so the sandbox can read it in the history: "+some(inHistory))
	}
	return staged, s.findStored(ctx, r)
}

// storingFilter matches the filters whose files are not what git stores: large files and encrypted ones.
var storingFilter = regexp.MustCompile(`^(lfs$|git-crypt|crypt)`)

// findStored notes the files of such filters. The copy has no filter, so there
// they would count as changed, and be committed as they are.
func (s *Source) findStored(ctx context.Context, r *repository) error {
	if !slices.ContainsFunc(r.checkout.settings, func(entry [2]string) bool {
		f := strings.Split(entry[0], ".")
		return len(f) == 3 && f[0] == "filter" && storingFilter.MatchString(f[1])
	}) {
		return nil
	}
	var paths []string
	for _, e := range r.entries {
		if isRegular(e.File) && e.Stage == 0 && !e.SkipWorktree {
			paths = append(paths, e.Path)
		}
	}
	filters, err := r.attributes(ctx, "filter", paths)
	maps.DeleteFunc(filters, func(_, filter string) bool { return !storingFilter.MatchString(filter) })
	if err != nil || len(filters) == 0 {
		return err
	}
	changed, err := r.run(ctx, "diff-files", "-z", "--name-only", "--ignore-submodules")
	r.stored = setOf(sortedKeys(filters))
	for _, name := range fields(changed) {
		if _, ok := r.stored[name]; ok {
			r.stored[name] = false
		}
	}
	s.Notes = append(s.Notes, "the copy has these as git stores them, as LFS pointers or encrypted, and without uncommitted changes: "+some(sortedKeys(filters)))
	return err
}

func setOf(names []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// some names the first few of a list.
func some(names []string) string {
	const few = 5
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", some(names[:few]), len(names)-few)
	}
	return strings.Join(shownAll(names), ", ")
}
