package fileops

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

// Write replaces a file with content, or appends to it.
func (c *Call) Write(req files.WriteRequest, content io.Reader) (result files.WriteResult, err error) {
	mode, err := parseMode(req.Mode, safepath.FileMode)
	if err != nil {
		return result, err
	}
	err = c.At(req.Path, safepath.Parents|safepath.Regular, func(p *safepath.Place) (err error) {
		if req.Append {
			result.Bytes, err = p.Append(content, mode)
		} else {
			result.Bytes, err = p.Replace(content, mode)
		}
		if err != nil || req.Mode == "" {
			return err
		}
		return p.Chmod(mode)
	})
	return result, err
}

func (c *Call) writeFile(f files.File) error {
	data, err := f.Bytes()
	if err == nil {
		_, err = c.Write(files.WriteRequest{Path: f.Path, Mode: f.Mode}, bytes.NewReader(data))
	}
	return err
}

// Upload writes several files.
func (c *Call) Upload(req files.UploadRequest) (files.UploadResult, error) {
	result := files.UploadResult{Files: []files.Uploaded{}}
	if len(req.Files) > files.MaxBatchFiles {
		return result, errBatch
	}
	for _, f := range req.Files {
		result.Files = append(result.Files, files.Uploaded{Path: f.Path, Error: itemError(c.writeFile(f))})
	}
	return result, nil
}

// Create makes a new file. A link is a file that exists, wherever it leads.
func (c *Call) Create(req files.CreateRequest) (result files.WriteResult, err error) {
	mode, err1 := parseMode(req.Mode, safepath.FileMode)
	data, err2 := req.Bytes()
	if err := cmp.Or(err1, err2); err != nil {
		return result, err
	}
	err = c.At(req.Path, safepath.Parents|safepath.NoFollow|safepath.Regular, func(p *safepath.Place) (err error) {
		result.Bytes, err = p.Create(bytes.NewReader(data), mode)
		return err
	})
	return result, err
}

// Edit replaces a string.
func (c *Call) Edit(req files.EditRequest) (result files.EditResult, err error) {
	if req.OldString == "" {
		return result, badRequest("old_string is empty; write the file instead")
	}
	c.State.EditMu.Lock()
	defer c.State.EditMu.Unlock()
	err = c.At(req.Path, safepath.Change, func(p *safepath.Place) error {
		data, err := p.ReadAll(files.MaxText)
		if err != nil {
			return err
		}
		found := Substitution{Old: req.OldString, New: req.NewString}.In(string(data))
		result.Replacements = found.Count
		if found.Count == 0 {
			return fileerr.Errorf(files.NoMatch, "", "old_string is not in the file; it must match exactly, spaces included")
		} else if found.Count > 1 && !req.ReplaceAll {
			return fileerr.Errorf(files.ManyMatches, "", "old_string is in the file %d times; give more of its surroundings, or set replace_all", found.Count)
		}
		edited, err := found.All(2 * files.MaxText)
		if err == nil {
			_, err = p.Replace(strings.NewReader(edited), safepath.FileMode)
		}
		return err
	})
	return result, err
}

// Mkdir makes a directory, unless it exists.
func (c *Call) Mkdir(req files.MkdirRequest) (Empty, error) {
	mode, err := parseMode(req.Mode, 0o755)
	if err != nil {
		return Empty{}, err
	}
	return Empty{}, c.At(req.Path, safepath.Parents, func(p *safepath.Place) error {
		if info, err := p.Stat(); err == nil && info.IsDir() {
			return nil
		}
		if err := p.Mkdir(mode); err != nil || req.Mode == "" {
			return err
		}
		return p.Chmod(mode) // the umask may have cleared some bits
	})
}

// Delete removes a file, a link or a directory.
func (c *Call) Delete(req files.DeleteRequest) (Empty, error) {
	return Empty{}, c.At(req.Path, safepath.Change|safepath.NoFollow, func(p *safepath.Place) error {
		if err := c.removable(p.Path); err != nil {
			return err
		}
		err := p.Remove()
		if !errors.Is(err, syscall.ENOTEMPTY) || !req.Recursive {
			return err
		}
		parent, name, err := p.Parent()
		if err != nil {
			return err
		}
		defer parent.Close()
		return parent.RemoveAll(name)
	})
}

// removable refuses a root or a mount, and any directory above one: emptying it would delete the user's own files.
func (c *Call) removable(resolved string) error {
	fixed := slices.Clone(c.Mounts)
	for _, root := range c.Roots {
		fixed = append(fixed, root.Path)
	}
	if i := slices.IndexFunc(fixed, func(p string) bool { return safepath.Within(p, resolved) }); i >= 0 {
		return fileerr.Errorf(files.InvalidPath, "", "%s is the workspace, a mount or an extra path, and must stay; delete what is in it", fixed[i])
	}
	return nil
}
