package fileops

import (
	"cmp"
	"crypto/rand"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"sallyport/api/files"
	"sallyport/internal/archive"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

// stagePrefix begins the name of the directory in the workspace where a restore works.
const stagePrefix = ".sallyport-restore-"

var errBusy = fileerr.Errorf(files.Busy, "", "another snapshot or restore is under way; try again when it has ended")

// apart holds the paths, from the workspace, that a snapshot omits and a restore
// leaves alone. They map to true, and the directories on the way to them to false.
type apart map[string]bool

func (c *Call) apart() apart {
	c.State.mu.Lock()
	defer c.State.mu.Unlock()
	a := apart{}
	for _, p := range slices.AppendSeq(slices.Clone(c.Mounts), maps.Keys(c.State.ephemeral)) {
		if rel, ok := strings.CutPrefix(p, c.Base+"/"); ok {
			for a[rel] = true; strings.Contains(rel, "/"); {
				rel = path.Dir(rel)
				a[rel] = a.holds(rel)
			}
		}
	}
	return a
}

// holds reports whether rel is at or below one of the paths.
func (a apart) holds(rel string) bool {
	for ; rel != "."; rel = path.Dir(rel) {
		if a[rel] {
			return true
		}
	}
	return false
}

func (a apart) filter(rel string) error {
	if a.holds(rel) || strings.HasPrefix(rel, stagePrefix) {
		return fs.SkipDir
	}
	return nil
}

// ownWorkspace refuses a workspace whose files are outside the sandbox. A snapshot
// would have none of them, and a restore would delete them.
func (c *Call) ownWorkspace(intent safepath.Intent, fn func(*os.Root) error) error {
	return c.At(files.Path(c.Base), intent, func(p *safepath.Place) error {
		if p.Path == "/" || p.Path != c.Base {
			return fileerr.Errorf(files.InvalidPath, "", "a snapshot needs a workspace that is neither / nor a link")
		} else if slices.ContainsFunc(c.Mounts, func(m string) bool { return safepath.Within(c.Base, m) }) {
			return fileerr.Errorf(files.InvalidPath, "", "the workspace is in a mount, which a snapshot leaves out; copy the files instead")
		}
		root, err := p.Root()
		if err != nil {
			return err
		}
		defer root.Close()
		return below(c.Base, fn(root))
	})
}

// Snapshot sends the workspace as a tar. One that Restore would refuse is not made.
func (c *Call) Snapshot(req files.SnapshotRequest, sink Sink) error {
	return c.ownWorkspace(0, func(root *os.Root) error {
		// A manifest may mark a path while the snapshot is under way.
		filter := func(rel string) error {
			c.State.mu.Lock()
			defer c.State.mu.Unlock()
			if full := c.Base + "/" + rel; c.State.ephemeral[full] || slices.Contains(c.Mounts, full) || strings.HasPrefix(rel, stagePrefix) {
				return fs.SkipDir
			}
			return nil
		}
		if !c.State.whole.TryRLock() {
			return errBusy
		}
		defer c.State.whole.RUnlock()
		return c.pack(root, ".", archive.Options{Snapshot: true, Gzip: req.Gzip, Filter: filter}, sink)
	})
}

// Restore unpacks a snapshot beside the workspace's files, and only then swaps the two.
func (c *Call) Restore(snapshot io.Reader) (totals files.Totals, err error) {
	err = c.ownWorkspace(safepath.Change, func(root *os.Root) error {
		if !c.State.whole.TryLock() {
			return errBusy
		}
		defer c.State.whole.Unlock()
		s := &swap{root: root, apart: c.apart(), stage: stagePrefix + rand.Text()}
		defer s.cleanUp()
		if err := cmp.Or(root.Mkdir(s.stage, 0o700), root.Mkdir(s.incoming("."), 0o700), root.Mkdir(s.outgoing("."), 0o700)); err != nil {
			return err
		}
		incoming, err := root.OpenRoot(s.incoming(".") + "/.")
		if err != nil {
			return err
		}
		defer incoming.Close()
		if totals, err = archive.Unpack(c.Context, snapshot, incoming, archive.Options{Snapshot: true, Filter: s.apart.filter}); err != nil {
			return err
		}
		c.State.Editing.Lock()
		defer c.State.Editing.Unlock()
		return s.run()
	})
	return totals, err
}
