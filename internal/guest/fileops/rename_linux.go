package fileops

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"syscall"

	"sallyport/api/files"
	"sallyport/internal/archive"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

// Rename gives a file, a link or a directory another path. Where the kernel cannot, as from one
// mount to another, it copies and then deletes, as mv does.
func (c *Call) Rename(req files.RenameRequest) (Empty, error) {
	if req.To == "" {
		return Empty{}, badRequest("a rename needs the new path in to")
	}
	return Empty{}, c.At(req.Path, safepath.Change|safepath.NoFollow, func(from *safepath.Place) error {
		if _, err := from.Stat(); err != nil {
			return err
		}
		to, err := c.Resolve(string(req.To), safepath.Change|safepath.NoFollow)
		if err == nil && to != from.Path && safepath.Within(to, from.Path) {
			err = intoItself()
		}
		if err := cmp.Or(err, c.removable(to)); err != nil {
			return fileerr.Classify(req.To, err)
		}
		if err := cmp.Or(c.removable(from.Path), from.CheckRemovable()); err != nil {
			return err
		}
		return c.At(req.To, safepath.Parents|safepath.NoFollow, func(to *safepath.Place) error {
			if err := from.Rename(to, req.Overwrite); !errors.Is(err, syscall.EXDEV) {
				return err
			}
			return c.move(from, to, req.Overwrite)
		})
	})
}

func intoItself() error {
	return fileerr.Errorf(files.InvalidPath, "", "a directory cannot be moved into itself")
}

// move deletes from only once a whole copy is at to.
func (c *Call) move(from, to *safepath.Place, overwrite bool) error {
	if _, err := to.Stat(); err == nil && !overwrite {
		return syscall.EEXIST
	}
	source, name, err := from.Parent()
	if err != nil {
		return err
	}
	defer source.Close()
	dest, newName, err := to.Parent()
	if err != nil {
		return err
	}
	defer dest.Close()

	temp := ".sallyport-" + rand.Text()
	defer removeAll(dest, temp) // after the rename there is nothing to remove
	// Two mounts may show one directory, and then deleting the original could delete the copy.
	// Inodes would not tell, since gVisor gives each mount a device of its own.
	if err := dest.Mkdir(temp, 0o700); err != nil {
		return err
	}
	_, unseen := source.Lstat(temp)
	if err := dest.Remove(temp); err != nil {
		return err
	} else if unseen == nil {
		// Even within one directory, overlayfs cannot rename a folder of the image.
		if err := from.Rename(from.Sibling(newName), overwrite); name == newName || !errors.Is(err, syscall.EXDEV) {
			return err
		}
	}

	filter := func(entry string) error {
		if path.Base(entry) == temp {
			return intoItself()
		}
		return c.Check(path.Join(path.Dir(from.Path), entry), 0)
	}
	totals, err := archive.Copy(c.Context, source, name, dest, temp, archive.Options{Owners: archive.OwnersIfPermitted, Filter: filter})
	if err != nil {
		return err
	} else if totals.Skipped > 0 {
		return fileerr.Errorf(files.NotFile, files.Path(from.Path), "a device, a FIFO or a socket cannot be moved to another file system")
	}
	if err := to.Sibling(temp).Rename(to, overwrite); err != nil {
		return err
	}
	if err := source.RemoveAll(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		e := fileerr.Classify(files.Path(from.Path), err)
		e.Message = "it was copied whole to " + path.Clean(to.Path) + ", but could not all be deleted: " + e.Message
		return e
	}
	return nil
}
