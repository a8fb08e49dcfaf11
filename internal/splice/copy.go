package splice

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Direction is the way that bytes travel.
type Direction uint8

// The directions.
const (
	Up   Direction = iota // from the client
	Down                  // to the client
)

// A Meter sees the size of every piece that a pair copies, and never its bytes.
type Meter interface {
	// Allow is asked before a piece is written, and returns how much of it may be: at least a
	// byte, if it has one. It is asked again for the rest. It may wait, and its error ends the pair.
	Allow(d Direction, n int) (int, error)
	// Count is told how much of that was written.
	Count(d Direction, n int)
}

type unmetered struct{}

func (unmetered) Allow(_ Direction, n int) (int, error) { return n, nil }
func (unmetered) Count(Direction, int)                  {}

// tallied adds each piece to a sum before it is written, and so before its reader can react.
type tallied struct {
	Meter
	sum *atomic.Int64
}

func (t tallied) Allow(d Direction, n int) (int, error) {
	n, err := t.Meter.Allow(d, n)
	t.sum.Add(int64(n))
	return n, err
}

// writeError marks a failure of the destination, as opposed to the source.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func write(dst io.Writer, b []byte, meter Meter, d Direction) error {
	for len(b) > 0 {
		allowed, err := meter.Allow(d, len(b))
		if err != nil {
			return err
		}
		n, err := dst.Write(b[:allowed])
		meter.Count(d, n)
		if err != nil {
			return writeError{err}
		}
		b = b[allowed:]
	}
	return nil
}

// copyBuffered copies src to dst until EOF, for ends that are not bare sockets.
func copyBuffered(dst io.Writer, src io.Reader, meter Meter, d Direction) error {
	buf := newBuffer()
	defer buf.release()
	for {
		piece, err := buf.read(src)
		if len(piece) > 0 {
			if err := write(dst, piece, meter, d); err != nil {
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
