package fileops

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"unicode/utf8"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/safepath"
)

// Read returns a file's content, or a part of it.
func (c *Call) Read(req files.ReadRequest) (result files.ReadResult, err error) {
	if req.StartLine < 0 || req.MaxBytes < 0 || req.EndLine != 0 && req.EndLine < max(req.StartLine, 1) {
		return result, badRequest("lines count from 1, end_line is not before start_line, and max_bytes is not negative")
	}
	err = c.At(req.Path, 0, func(p *safepath.Place) error {
		f, info, err := p.Open()
		if err != nil {
			return err
		}
		defer f.Close()
		data, cut, err := safepath.Lines(c.Context, f, req.StartLine-1, cmp.Or(req.EndLine, -1), min(cmp.Or(req.MaxBytes, files.MaxText), files.MaxText))
		if cut {
			data = wholeCharacters(data)
		}
		result = files.ReadResult{Data: c.encode(data), Size: info.Size(), Truncated: cut}
		return err
	})
	return result, err
}

func (c *Call) encode(content []byte) files.Data {
	if c.Base64 {
		return files.Data{Content: base64.StdEncoding.EncodeToString(content), Encoding: files.Base64}
	}
	return files.DataOf(content)
}

// wholeCharacters drops the start of a character from the end of a text.
func wholeCharacters(data []byte) []byte {
	for at := len(data) - 1; at >= max(len(data)-utf8.UTFMax+1, 0); at-- {
		if utf8.RuneStart(data[at]) && !utf8.FullRune(data[at:]) && utf8.Valid(data[:at]) {
			return data[:at]
		}
	}
	return data
}

// Stat describes a file.
func (c *Call) Stat(req files.StatRequest) (result files.Info, err error) {
	err = c.At(req.Path, followIntent(req.Follow), func(p *safepath.Place) error {
		info, err := p.Stat()
		if err == nil {
			result = describe(c.Abs(string(req.Path)), p, info)
		}
		return err
	})
	return result, err
}

func followIntent(follow bool) safepath.Intent {
	if follow {
		return 0
	}
	return safepath.NoFollow
}

func describe(name string, p *safepath.Place, info fs.FileInfo) files.Info {
	d := files.Info{Path: files.Path(name), Type: files.TypeOther, Mode: fmt.Sprintf("%04o", uint32(info.Mode().Perm()))}
	// JSON has no form for other years.
	if at := info.ModTime().UTC(); at.Year() >= 0 && at.Year() <= 9999 {
		d.Modified = at
	}
	switch info.Mode().Type() {
	case 0:
		d.Type, d.Size = files.TypeFile, info.Size()
	case fs.ModeDir:
		d.Type = files.TypeDirectory
	case fs.ModeSymlink:
		target, _ := p.Readlink() // empty if it has just gone
		d.Type, d.Target = files.TypeSymlink, files.Path(target)
	}
	return d
}

// Image returns a picture.
func (c *Call) Image(req files.Request) (result files.Image, err error) {
	err = c.At(req.Path, 0, func(p *safepath.Place) (err error) {
		result.Data, err = p.ReadAll(files.MaxImage)
		if errors.Is(err, syscall.EISDIR) {
			return fileerr.Errorf(files.NotFile, "", "it is a directory")
		} else if err != nil {
			return err
		}
		result.MIMEType = agentproto.ImageType(result.Data)
		if result.MIMEType == "" {
			return fileerr.Errorf(files.NotImage, "", "it is not a PNG, JPEG, GIF, WebP or BMP picture")
		}
		return nil
	})
	return result, err
}

// Download reads several files.
func (c *Call) Download(req files.DownloadRequest) (files.DownloadResult, error) {
	result := files.DownloadResult{Files: []files.Downloaded{}}
	if len(req.Paths) > files.MaxBatchFiles {
		return result, errBatch
	}
	room := int64(files.MaxBatchBytes)
	for _, name := range req.Paths {
		got := files.Downloaded{Path: name}
		got.Error = itemError(c.At(name, 0, func(p *safepath.Place) error {
			data, err := p.ReadAll(room)
			if errors.Is(err, files.TooLarge) {
				return fileerr.Errorf(files.TooLarge, "", "a batch has at most %d MiB; download this file by itself, as a stream", files.MaxBatchBytes>>20)
			} else if err == nil {
				got.Data, room = c.encode(data), room-int64(len(data))
			}
			return err
		}))
		result.Files = append(result.Files, got)
	}
	return result, nil
}

var errBatch = badRequest("a batch has at most %d files", files.MaxBatchFiles)

func itemError(err error) *files.Error {
	if err == nil {
		return nil
	}
	return fileerr.Classify("", err).Public
}
