package push

import (
	"bytes"
	"errors"
	"hash"
	"io"
)

// window is a stream that can seek within the piece that it read last. go-git's scanner reads
// ahead, and knows only SHA-1. Seeking takes back what it has not used, so that the rest of a
// longer id, and the checksum, can be read past it.
type window struct {
	source io.Reader
	sum    hash.Hash // of all before piece
	piece  []byte
	start  int64 // of piece in the stream
	used   int
}

func newWindow(source io.Reader, sum hash.Hash) *window {
	return &window{source: source, sum: sum, piece: make([]byte, 0, 64<<10)}
}

func (w *window) Read(p []byte) (int, error) {
	if w.used == len(w.piece) {
		w.sum.Write(w.piece)
		w.start += int64(len(w.piece))
		n, err := io.ReadAtLeast(w.source, w.piece[:cap(w.piece)], 1)
		if w.piece, w.used = w.piece[:n], 0; err != nil {
			return 0, err
		}
	}
	n := copy(p, w.piece[w.used:])
	w.used += n
	return n, nil
}

func (w *window) offset() int64 { return w.start + int64(w.used) }

func (w *window) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekCurrent {
		offset += w.offset()
	}
	if whence == io.SeekEnd || offset < w.start || offset > w.start+int64(len(w.piece)) {
		return 0, errors.New("a seek outside the window")
	}
	w.used = int(offset - w.start)
	return offset, nil
}

// checkTrailer reads the checksum of all that has been read.
func (w *window) checkTrailer() error {
	w.sum.Write(w.piece[:w.used])
	want := w.sum.Sum(nil)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(w, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return errors.New("its checksum is wrong")
	}
	return wantEnd(w)
}

// wantEnd fails unless r has ended, and ended well.
func wantEnd(r io.Reader) error {
	switch _, err := io.ReadFull(r, make([]byte, 1)); {
	case err == nil:
		return errors.New("more follows its end")
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}
