package fileapi

import (
	"bytes"
	"encoding/base64"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"sallyport/api/files"
	"sallyport/internal/aio"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

var errNotText = fileerr.Errorf(notText, "", "it is not UTF-8 text; download it instead")

func readText(p *safepath.Place) (string, error) {
	data, err := p.ReadAll(files.MaxText)
	if err == nil && !utf8.Valid(data) {
		return "", errNotText
	}
	return string(data), err
}

// newlineReader turns CRLF and CR into LF, as Python does in reading text.
type newlineReader struct {
	r       io.Reader
	afterCR bool
}

func (n *newlineReader) Read(p []byte) (int, error) {
	size, err := n.r.Read(p)
	out := p[:0]
	for _, b := range p[:size] {
		if b == '\r' {
			out = append(out, '\n')
		} else if b != '\n' || !n.afterCR {
			out = append(out, b)
		}
		n.afterCR = b == '\r'
	}
	return len(out), err
}

func aioRead(c *aioCall, req aio.FileReadRequest) (aio.FileReadResult, error) {
	result := aio.FileReadResult{File: req.File}
	start, end := valueOr(req.StartLine, 0), valueOr(req.EndLine, -1)
	if start < 0 {
		return result, badField("start_line", "Input should be 0 or more")
	}
	err := c.At(files.Path(req.File), 0, func(p *safepath.Place) error {
		f, _, err := p.Open()
		if err != nil {
			return err
		}
		defer f.Close()
		data, cut, err := safepath.Lines(c.Context, &newlineReader{r: f}, start, end, files.MaxText)
		switch {
		case err != nil:
			return err
		case cut:
			return fileerr.Errorf(files.TooLarge, "", "it has over %d MiB; read a range of lines, or download it", files.MaxText>>20)
		case !utf8.Valid(data):
			return errNotText
		case req.StartLine != nil || req.EndLine != nil:
			data = bytes.TrimSuffix(data, []byte("\n"))
		}
		result.Content = string(data)
		return nil
	})
	return result, err
}

func valueOr[T any](given *T, fallback T) T {
	if given != nil {
		return *given
	}
	return fallback
}

func aioWrite(c *aioCall, req aio.FileWriteRequest) (aio.FileWriteResult, error) {
	result := aio.FileWriteResult{File: req.File}
	content, err := aioContent(req)
	if err != nil {
		return result, err
	}
	written, err := c.Write(files.WriteRequest{Path: files.Path(req.File), Append: req.Append}, content)
	result.BytesWritten = written.Bytes
	return result, err
}

// aioContent decodes everything first, so that bad content writes nothing.
func aioContent(req aio.FileWriteRequest) (io.Reader, error) {
	switch req.Encoding {
	case "", aio.EncodingUTF8:
		if req.LeadingNewline {
			req.Content = "\n" + req.Content
		}
		if req.TrailingNewline {
			req.Content += "\n"
		}
		return strings.NewReader(req.Content), nil
	case aio.EncodingBase64:
		data, err := base64.StdEncoding.DecodeString(req.Content)
		if err != nil {
			return nil, fileerr.Errorf(notText, files.Path(req.File), "the content is not base64: %v", err)
		}
		return bytes.NewReader(data), nil
	case aio.EncodingRaw:
		data, err := charmap.ISO8859_1.NewEncoder().String(req.Content)
		if err != nil {
			return nil, fileerr.Errorf(notText, files.Path(req.File), "raw content has only characters up to U+00FF; use base64")
		}
		return strings.NewReader(data), nil
	}
	return nil, badField("encoding", "Input should be 'utf-8', 'base64' or 'raw'")
}

func aioReplace(c *aioCall, req aio.FileReplaceRequest) (aio.FileReplaceResult, error) {
	result := aio.FileReplaceResult{File: req.File}
	if req.OldStr == "" {
		return result, badField("old_str", "Input should not be empty")
	}
	c.State.EditMu.Lock()
	defer c.State.EditMu.Unlock()
	err := c.At(files.Path(req.File), safepath.Change, func(p *safepath.Place) error {
		content, err := readText(p)
		if err != nil {
			return err
		}
		edit := fileops.Substitution{Old: req.OldStr, New: req.NewStr}.In(content)
		result.ReplacedCount = edit.Count
		if edit.Count == 0 {
			return nil
		}
		if content, err = edit.All(2 * files.MaxText); err == nil {
			_, err = p.Replace(strings.NewReader(content), safepath.FileMode)
		}
		return err
	})
	return result, err
}
