// Package project handles a project's own config file: reading it, showing what it grants,
// and the record of which text the user trusts. The file is hostile until then, since a
// checkout comes from strangers, and a sandbox may write to it.
package project

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"sallyport/internal/config"
	"sallyport/internal/runtime/mount"
)

const (
	// FileName is the file's name, at the top of the project.
	FileName = ".sallyport.yaml"
	// maxSize is more than anyone would review.
	maxSize = 64 << 10
)

// File is a project's file as it was at one moment. What is shown, trusted and used is
// always this text, and never a second reading.
type File struct {
	Root string // the project's folder: absolute, with no link in it
	Text []byte
}

// Path returns where the file is.
func (f File) Path() string { return filepath.Join(f.Root, FileName) }

// Digest returns the SHA-256 of the text, as sha256sum prints it.
func (f File) Digest() string { return fmt.Sprintf("%x", sha256.Sum256(f.Text)) }

func (f File) layer() config.Layer {
	return config.Layer{Kind: config.LayerProject, Name: f.Path(), Text: f.Text}
}

// Read reads a project's file. If there is none the error is fs.ErrNotExist.
func Read(root string) (File, error) {
	f := File{Root: root}
	// A link could lead to a private file, which an error would quote, and a pipe would block.
	file, err := os.OpenFile(f.Path(), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return f, fmt.Errorf("%s is a link; put the file itself there", f.Path())
	} else if err != nil {
		return f, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return f, fmt.Errorf("%s is not a plain file", f.Path())
	}
	if f.Text, err = io.ReadAll(io.LimitReader(file, maxSize+1)); err == nil && len(f.Text) > maxSize {
		err = fmt.Errorf("%s is larger than %d KiB, which nobody could review", f.Path(), maxSize>>10)
	}
	return f, err
}

// outline checks the file. It refuses a mount by way of a link in the project, which could
// be made to lead elsewhere while the file stays as it was trusted.
func (f File) outline() (config.Outline, error) {
	o, err := f.layer().Outline()
	for _, m := range o.Sandbox.Mounts {
		if m.HostPath == "" {
			continue
		}
		if link := mount.PlantedLink([]config.Mount{{HostPath: f.Root}}, m.HostPath); link != "" {
			return o, fmt.Errorf("%s: the mount at %s goes through the link %s; write the path that it leads to", f.Path(), m.ContainerPath, link)
		}
	}
	return o, err
}

// write replaces the file whole, and keeps its mode. It follows no link.
func (f File) write() error {
	mode := fs.FileMode(0o644)
	if info, err := os.Lstat(f.Path()); err == nil {
		mode = info.Mode().Perm()
	}
	file, err := os.CreateTemp(f.Root, FileName+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(f.Text)
	if err := errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), f.Path())
}
