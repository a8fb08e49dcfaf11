package fileops

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

const maxPatched = 64 << 20 // bytes of all the files in a patch, before and after

// version is what is at a path: a regular file, a link, or nothing.
type version struct {
	exists  bool
	content string
	target  string // of a link
	mode    fs.FileMode
	readErr error // why content is missing
}

type step struct {
	path          string // resolved
	before, after version
}

// plan is a patch applied in memory first, so that one which does not fit changes nothing.
type plan struct {
	*Call
	steps []step
	size  int
}

// Patch applies a patch. If a write fails, the earlier ones are undone.
func (c *Call) Patch(req files.PatchRequest) (result files.PatchResult, err error) {
	ops := req.Operations
	if req.Patch != "" {
		if ops, err = parsePatch(req.Patch); err != nil {
			return result, err
		}
	}
	if len(ops) == 0 || len(ops) > files.MaxBatchFiles || req.Patch != "" && len(req.Operations) > 0 {
		return result, badRequest("give either patch or operations, for 1 to %d files", files.MaxBatchFiles)
	}
	c.State.EditMu.Lock()
	defer c.State.EditMu.Unlock()
	p := &plan{Call: c}
	for _, op := range ops {
		if err := p.add(op); err != nil {
			return result, fileerr.Classify(op.Path, err)
		}
		op.Diff = ""
		result.Applied = append(result.Applied, op)
	}
	for i, s := range p.steps {
		if err := p.put(s.path, s.before, s.after); err != nil {
			return result, p.undo(p.steps[:i], fileerr.Classify("", err))
		}
	}
	return result, nil
}

func (p *plan) add(op files.PatchOperation) error {
	switch {
	case op.Type == files.UpdateFile:
		return p.update(op)
	case op.Type == files.CreateFile && op.MoveTo == "":
		content, err := newContent(op.Diff)
		if err != nil {
			return err
		}
		return p.create(op.Path, version{exists: true, content: content, mode: safepath.FileMode})
	case op.Type == files.DeleteFile && op.MoveTo == "" && strings.TrimSpace(op.Diff) == "":
		return p.remove(op.Path)
	}
	return fileerr.Errorf(files.InvalidPatch, "", "an operation is create_file, update_file or delete_file; only an update moves, and a deletion has no diff")
}

func (p *plan) create(name files.Path, v version) error {
	s, err := p.newStep(name, safepath.NoFollow)
	if err != nil || s.before.exists {
		return fileerr.Classify(name, cmp.Or(err, error(syscall.EEXIST)))
	}
	return p.addStep(s, v)
}

func (p *plan) remove(name files.Path) error {
	s, err := p.newStep(name, safepath.NoFollow)
	if err != nil || !s.before.exists {
		return cmp.Or(err, error(syscall.ENOENT))
	}
	return cmp.Or(p.removable(s.path), p.addStep(s, version{}))
}

func (p *plan) update(op files.PatchOperation) error {
	s, err := p.newStep(op.Path, 0)
	if err != nil || !s.before.exists {
		return cmp.Or(err, error(syscall.ENOENT))
	} else if s.before.readErr != nil {
		return s.before.readErr
	} else if op.MoveTo == "" && strings.TrimSpace(op.Diff) == "" {
		return fileerr.Errorf(files.InvalidPatch, "", "the update changes nothing")
	}
	after := s.before
	if after.content, err = applyDiff(p.Context, after.content, op.Diff); err != nil {
		return err
	}
	if to, _ := p.Resolve(string(op.MoveTo), safepath.NoFollow); op.MoveTo == "" || to == s.path {
		return p.addStep(s, after)
	}
	return cmp.Or(p.create(op.MoveTo, after), p.remove(op.Path))
}

func (p *plan) addStep(s step, after version) error {
	s.after = after
	p.steps = append(p.steps, s)
	p.size += len(s.before.content) + len(after.content)
	if p.size > maxPatched {
		return fileerr.Errorf(files.TooLarge, "", "the files of one patch have at most %d MiB, before and after together; split it", maxPatched>>20)
	}
	return nil
}

// newStep returns a step that starts from what name will be after the steps so far.
func (p *plan) newStep(name files.Path, intent safepath.Intent) (s step, err error) {
	for _, intent := range []safepath.Intent{safepath.NoFollow, intent} {
		if s.path, err = p.Resolve(string(name), intent|safepath.Change); err != nil {
			return s, err
		}
		for _, earlier := range slices.Backward(p.steps) {
			if earlier.path == s.path {
				return step{path: s.path, before: earlier.after}, nil
			}
		}
	}
	place, err := p.Find(s.path, safepath.NoFollow)
	if err == nil {
		defer place.Close()
		s.before, err = current(place)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return step{path: s.path}, nil
	}
	return s, err
}

func current(p *safepath.Place) (version, error) {
	info, err := p.Stat()
	if err != nil {
		return version{}, err
	}
	v := version{exists: true, mode: info.Mode().Perm()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		err = syscall.EISDIR
	case fs.ModeSymlink:
		v.target, err = p.Readlink()
	default:
		var data []byte
		data, v.readErr = p.ReadAll(files.MaxText)
		v.content = string(data)
	}
	return v, err
}

// put turns what is at path from one version into another.
func (p *plan) put(path string, from, to version) error {
	return p.At(files.Path(path), safepath.Parents|safepath.NoFollow, func(place *safepath.Place) (err error) {
		switch {
		case !to.exists:
			err = place.Remove()
		case to.readErr != nil:
			err = to.readErr
		case to.target != "":
			err = place.Symlink(to.target)
		case from.exists:
			_, err = place.Replace(strings.NewReader(to.content), to.mode)
		default:
			_, err = place.Create(strings.NewReader(to.content), to.mode)
		}
		return err
	})
}

func (p *plan) undo(done []step, cause fileerr.Error) error {
	for _, s := range slices.Backward(done) {
		if p.put(s.path, s.after, s.before) != nil {
			cause.Message += "; the change to " + s.path + " could not be undone"
		}
	}
	return cause
}
