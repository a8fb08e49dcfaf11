package image

import (
	"archive/tar"
	"bytes"
	"time"
)

// Entry is one member of a tar archive, owned by root.
type Entry struct {
	name string
	kind byte
	mode int64
	data []byte
	link string
}

// Dir is a directory.
func Dir(name string, mode int64) Entry {
	return Entry{name: name + "/", kind: tar.TypeDir, mode: mode}
}

// File is a regular file.
func File(name string, mode int64, data []byte) Entry {
	return Entry{name: name, kind: tar.TypeReg, mode: mode, data: data}
}

// Symlink is a symbolic link to target.
func Symlink(name, target string) Entry {
	return Entry{name: name, kind: tar.TypeSymlink, mode: 0o777, link: target}
}

// Tar returns a tar archive that depends on nothing but its entries.
func Tar(entries ...Entry) ([]byte, error) {
	var buf bytes.Buffer
	size := 1024
	for _, e := range entries {
		size += len(e.data) + 1024 // its header and padding
	}
	buf.Grow(size)
	w := tar.NewWriter(&buf)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Typeflag: e.kind, Mode: e.mode, Linkname: e.link, Size: int64(len(e.data)), ModTime: time.Unix(0, 0)}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return buf.Bytes(), err
}
