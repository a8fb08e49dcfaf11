// Package framed carries one direction of a TCP connection over a transport that has only one
// way to end. Proxies and multiplexers turn half-closes and resets alike into a plain close, and
// truncation would then look like success. So the bytes travel in frames, an empty frame is a
// half-close, and any other end is an error.
package framed

import (
	"errors"
	"io"
	"slices"
	"sync"
)

// Format is the layout of a frame's header. The agent's tunnels and the sidecar's relayed
// connections each have one, which running programs of earlier releases fix.
//
// An offset counts the payload before the frame. A size of zero is the half-close.
type Format struct {
	HeaderSize   int
	MaxPayload   int // of a frame that is written
	AppendHeader func(b []byte, offset int64, size int) []byte
	ParseHeader  func(header []byte, offset int64) (size int, err error)
}

// Reader is the state of a receiving end. Its zero value is ready for use. It holds no
// payload, so a frame's size costs no memory.
type Reader struct {
	header    []byte // the part that has arrived
	remaining int    // of the current frame's payload
	offset    int64
	err       error // io.EOF, or the reason why a header was refused
}

// Read reads payload from src. It returns io.EOF only after the peer's half-close. After an
// error of src's, such as a deadline, the next Read carries on at the same byte.
func (r *Reader) Read(src io.Reader, f *Format, p []byte) (int, error) {
	for r.remaining == 0 {
		if r.err != nil {
			return 0, r.err
		}
		have := len(r.header)
		r.header = slices.Grow(r.header, f.HeaderSize-have)
		n, err := io.ReadFull(src, r.header[have:f.HeaderSize])
		r.header = r.header[:have+n]
		if err != nil {
			return 0, truncated(err)
		}
		size, err := f.ParseHeader(r.header, r.offset)
		switch {
		case err != nil:
			r.err = err
		case size == 0:
			r.err = io.EOF
		default:
			r.header, r.remaining = r.header[:0], size
		}
	}
	n, err := src.Read(p[:min(len(p), r.remaining)])
	r.remaining -= n
	r.offset += int64(n)
	return n, truncated(err)
}

// truncated keeps the transport's end from passing for the peer's half-close.
func truncated(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Writer is the state of a sending end. Its zero value is ready for concurrent use.
type Writer struct {
	mu     sync.Mutex
	offset int64
	err    error // nothing follows the end, or a failed write that may have sent part of a frame
}

// maxCopied is the largest payload that is joined to its header, and so bounds the buffers.
const maxCopied = 64 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Write returns once p has been handed to dst.
func (w *Writer) Write(dst io.Writer, f *Format, p []byte) (written int, err error) {
	for payload := range slices.Chunk(p, f.MaxPayload) {
		if err := w.writeFrame(dst, f, payload); err != nil {
			return written, err
		}
		written += len(payload)
	}
	return written, nil
}

// End writes the empty frame. Later writes fail with io.ErrClosedPipe.
func (w *Writer) End(dst io.Writer, f *Format) error { return w.writeFrame(dst, f, nil) }

func (w *Writer) writeFrame(dst io.Writer, f *Format, payload []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	buf := buffers.Get().(*[]byte)
	*buf = f.AppendHeader((*buf)[:0], w.offset, len(payload))
	if len(payload) <= maxCopied {
		*buf = append(*buf, payload...)
		_, w.err = dst.Write(*buf)
	} else if _, w.err = dst.Write(*buf); w.err == nil {
		_, w.err = dst.Write(payload)
	}
	if w.err != nil {
		return w.err // dst may still hold buf, so it is not reused
	}
	buffers.Put(buf)
	w.offset += int64(len(payload))
	if len(payload) == 0 {
		w.err = io.ErrClosedPipe
	}
	return nil
}
