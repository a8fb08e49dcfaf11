package safepath

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
)

// ReadAll returns the content of a regular file of at most limit bytes.
func (p *Place) ReadAll(limit int64) ([]byte, error) {
	f, info, err := p.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data bytes.Buffer
	if info.Size() <= limit {
		data.Grow(int(info.Size()) + bytes.MinRead)
		// The size may be out of date, and in /proc it is zero.
		if n, err := data.ReadFrom(io.LimitReader(f, limit+1)); err != nil || n <= limit {
			return data.Bytes(), err
		}
	}
	return nil, fileerr.Errorf(files.TooLarge, "", "it is larger than the %d bytes that this operation takes; download it instead", limit)
}

// Lines returns the lines of r from start up to end, counted from 0, with their
// endings. A negative end is the last. cut reports that they had more than limit bytes.
func Lines(ctx context.Context, r io.Reader, start, end, limit int) (data []byte, cut bool, err error) {
	in := bufio.NewReaderSize(r, 64<<10)
	for line := 0; end < 0 || line < end; {
		part, err := in.ReadSlice('\n')
		if line >= start {
			if room := limit - len(data); len(part) > room {
				return append(data, part[:room]...), true, nil
			}
			data = append(data, part...)
		}
		switch {
		case ctx.Err() != nil:
			return nil, false, ctx.Err()
		case err == nil:
			line++
		case errors.Is(err, io.EOF):
			return data, false, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, false, err
		}
	}
	return data, false, nil
}
