package fileapi

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"sallyport/api/files"
	"sallyport/internal/aio"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

// download is an open file and the length that it is sent with.
type download struct {
	file    *os.File
	info    fs.FileInfo
	content io.Reader
	size    int64
}

func openDownload(v safepath.View, name files.Path) (d download, err error) {
	err = v.At(name, 0, func(p *safepath.Place) (err error) {
		if d.file, d.info, err = p.Open(); err != nil {
			return err
		}
		d.content, d.size = d.file, d.info.Size()
		// In /proc and /sys a size is 0 or a page, whatever the content.
		if d.size <= int64(os.Getpagesize()) {
			data, err := p.ReadAll(files.MaxText)
			if err != nil {
				return errors.Join(err, d.file.Close())
			}
			d.content, d.size = bytes.NewReader(data), int64(len(data))
		}
		return nil
	})
	return d, err
}

// send closes the file. If that has shrunk, or has changed and abortIfChanged is set, the
// reply breaks off short of its length.
func (d download) send(w http.ResponseWriter, abortIfChanged bool) {
	defer d.file.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(d.size, 10))
	last := min(d.size, 1)
	_, err := io.CopyN(w, d.content, d.size-last)
	if err == nil && (!abortIfChanged || !d.changed()) {
		if _, err = io.CopyN(w, d.content, last); err == nil {
			return
		}
	}
	panic(http.ErrAbortHandler)
}

func (d download) changed() bool {
	now, err := d.file.Stat()
	return err != nil || now.Size() != d.info.Size() || !now.ModTime().Equal(d.info.ModTime())
}

func (s *server) aioDownload(w http.ResponseWriter, r *http.Request) {
	name, policy := r.URL.Query().Get("path"), r.URL.Query().Get("change_policy")
	var d download
	var err error
	switch {
	case name == "":
		err = missingField("query", "path")
	case policy != "" && policy != "ignore" && policy != "abort":
		err = invalidField("enum", "Input should be 'ignore' or 'abort'", "query", "change_policy")
	default:
		err = s.asUser(r.Context(), "", everywhere, func(c *fileops.Call, _ *account.Thread) (err error) {
			d, err = openDownload(c.View, files.Path(name))
			return err
		})
	}
	if err != nil {
		status := fileerr.Classify("", err).Code.HTTPStatus()
		if status == http.StatusConflict { // which AIO keeps for a file that changed
			status = http.StatusBadRequest
		}
		aioFormat("download", status, nil).Write(w, nil, err)
		return
	}
	if policy == "abort" && d.changed() {
		aioFormat("download", http.StatusConflict, nil).Write(w, nil, errors.Join(fileerr.Errorf(files.Failed, files.Path(name), "it is being written"), d.file.Close()))
		return
	}
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	d.send(w, policy == "abort")
}

func (s *server) aioUpload(w http.ResponseWriter, r *http.Request) {
	var result aio.FileUploadResult
	err := s.asUser(r.Context(), "", everywhere, func(c *fileops.Call, t *account.Thread) (err error) {
		_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		if params["boundary"] == "" {
			return missingField("body", "file")
		}
		result, err = receiveForm(c, multipart.NewReader(bufio.NewReaderSize(t.Reader(r.Body), 64<<10), params["boundary"]))
		return err
	})
	if err != nil {
		// Most clients read no reply until they have sent everything.
		_, _ = io.Copy(io.Discard, r.Body)
	}
	aioFormat("upload", http.StatusOK, nil).Write(w, result, err)
}

// receiveForm takes the fields in either order. A file that comes before its path
// waits on disk.
func receiveForm(c *fileops.Call, form *multipart.Reader) (aio.FileUploadResult, error) {
	var target, fallback string
	var content io.Reader
	for content == nil || target == "" {
		part, err := form.NextPart()
		if err == io.EOF { // a form that breaks off gives a wrapped EOF
			break
		} else if err != nil {
			return aio.FileUploadResult{}, badField("file", "The form is malformed: %v", err)
		}
		switch {
		case part.FormName() == "path":
			value, err := io.ReadAll(io.LimitReader(part, unix.PathMax))
			if err != nil {
				return aio.FileUploadResult{}, err
			}
			target = string(value)
		case part.FormName() != "file" || content != nil:
		case target != "":
			content = part
		default:
			spooled, err := spool(part, c.Base)
			if err != nil {
				return aio.FileUploadResult{}, err
			}
			defer spooled.Close()
			content, fallback = spooled, "/tmp/"+cmp.Or(part.FileName(), "upload")
		}
	}
	if content == nil {
		return aio.FileUploadResult{}, missingField("body", "file")
	}
	result := aio.FileUploadResult{FilePath: cmp.Or(target, fallback), Success: true}
	written, err := c.Write(files.WriteRequest{Path: files.Path(result.FilePath)}, content)
	result.FileSize = written.Bytes
	return result, err
}

// spool copies r to a file without a name, in fallbackDir if the image has no /tmp.
func spool(r io.Reader, fallbackDir string) (*os.File, error) {
	f, err := os.CreateTemp("", ".sallyport-")
	if err != nil {
		if f, err = os.CreateTemp(fallbackDir, ".sallyport-"); err != nil {
			return nil, err
		}
	}
	if err = os.Remove(f.Name()); err == nil {
		if _, err = io.Copy(f, r); err == nil {
			_, err = f.Seek(0, io.SeekStart)
		}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
