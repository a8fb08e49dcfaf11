package client

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"sallyport/api/files"
	"sallyport/internal/archive"
)

// ReadFile returns a file of up to 256 MiB. Open streams a larger one.
func (f *Files) ReadFile(ctx context.Context, path string) ([]byte, error) {
	content, err := f.Open(ctx, files.Request{Path: files.Path(path)})
	if err != nil {
		return nil, err
	}
	defer content.Close()
	limit := f.sandbox.client.maxReply
	data, err := io.ReadAll(io.LimitReader(content, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, &files.Error{Code: files.TooLarge, Path: files.Path(path), Message: fmt.Sprintf("it has over %d bytes; stream it with Open", limit)}
	}
	return data, nil
}

// WriteFile makes or replaces a file, and makes its parents.
func (f *Files) WriteFile(ctx context.Context, path string, data []byte) error {
	var req files.WriteRequest
	req.Path = files.Path(path)
	_, err := f.Write(ctx, req, bytes.NewReader(data))
	return err
}

// CopyIn streams the local file or folder source to to.Path, and places it as 'launcher cp' does:
// inside that if it is a folder. A source that ends in "/." means the folder's contents.
func (f *Files) CopyIn(ctx context.Context, source string, to files.UnpackRequest) (files.Totals, error) {
	root, name, err := archive.Source(source)
	if err != nil {
		return files.Totals{}, err
	}
	defer root.Close()
	if to.Name == "" {
		to.Name = files.Path(archive.Name(source))
	}
	tar, w := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		_, err := f.Unpack(ctx, to, tar)
		if err == nil {
			_, err = io.Copy(io.Discard, tar) // the archive's padding
		}
		_ = tar.CloseWithError(err) // which Pack then returns
		unpacked <- err
	}()
	totals, err := archive.Pack(ctx, w, root, name, archive.Options{})
	_ = w.CloseWithError(err)
	if remote := <-unpacked; err == nil || StatusOf(remote) != 0 {
		err = remote
	}
	return totals, err
}

// CopyOut streams a file or folder to the local path dest, placed as by CopyIn. Whatever the sandbox
// sends, nothing is written outside that copy, and nothing is set-uid or writable by others.
// A symbolic link is copied as it is, and may point anywhere.
func (f *Files) CopyOut(ctx context.Context, from files.PackRequest, dest string) (files.Totals, error) {
	if from.Contents { // the same as "/.", but with one top folder, which UnpackTo needs
		from.Contents, from.Path = false, from.Path+"/."
	}
	tar, err := f.Pack(ctx, from)
	if err != nil {
		return files.Totals{}, err
	}
	defer tar.Close()
	return archive.UnpackTo(ctx, tar, dest, archive.Name(string(from.Path)), archive.Options{Umask: 0o022})
}
