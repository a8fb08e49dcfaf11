package splice

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// writeError marks a failure of the destination, as opposed to the source.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func write(dst io.Writer, b []byte, count *atomic.Int64) error {
	n, err := dst.Write(b)
	count.Add(int64(n))
	if err != nil {
		return writeError{err}
	}
	return nil
}

// copyBuffered copies src to dst until EOF, for ends that are not bare sockets.
func copyBuffered(dst io.Writer, src io.Reader, count *atomic.Int64) error {
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		n, err := src.Read(buf[:])
		if n > 0 {
			if err := write(dst, buf[:n], count); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
