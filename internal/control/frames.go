package control

import (
	"bufio"
	"encoding/binary"
	"io"
	"sync"

	"sallyport/internal/splice"
)

// A yamux header has its type in the second byte, and a data frame's length in the last four.
const (
	muxHeaderSize = 12
	muxData       = 0
)

type frameBuffer [muxHeaderSize + splice.BulkSize]byte

var frameBuffers = sync.Pool{New: func() any { return new(frameBuffer) }}

// wholeFrames holds back a large yamux frame until all of it has arrived, and changes no byte.
// yamux locks a stream while it reads a frame for it, and an engine delivers a frame in many pieces.
// Without this, the stream's reader would mostly wait for that lock while it had bytes to pass on.
type wholeFrames struct {
	io.WriteCloser
	in     *bufio.Reader
	unread int64        // what in has yet to give of the current frame
	held   []byte       // what has been gathered, and not yet passed on
	buffer *frameBuffer // borrowed while there is any
}

func gatherFrames(stream io.ReadWriteCloser) *wholeFrames {
	return &wholeFrames{WriteCloser: stream, in: bufio.NewReader(stream)}
}

func (f *wholeFrames) Read(p []byte) (int, error) {
	if len(f.held) == 0 {
		if err := f.findFrame(); err != nil {
			return 0, err
		}
		if f.unread <= int64(f.in.Size()) {
			n, err := f.in.Read(p[:min(int64(len(p)), f.unread)])
			f.unread -= int64(n)
			return n, err
		}
		if err := f.gather(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.held)
	if f.held = f.held[n:]; len(f.held) == 0 {
		frameBuffers.Put(f.buffer)
		f.held, f.buffer = nil, nil
	}
	return n, nil
}

// findFrame learns the size of the next frame, once the last has been read.
func (f *wholeFrames) findFrame() error {
	if f.unread > 0 {
		return nil
	}
	header, err := f.in.Peek(muxHeaderSize)
	if err != nil {
		return err
	}
	if f.unread = muxHeaderSize; header[1] == muxData {
		f.unread += int64(binary.BigEndian.Uint32(header[8:]))
	}
	return nil
}

// gather takes no more than a buffer holds, whatever length the other side has claimed.
func (f *wholeFrames) gather() error {
	buffer := frameBuffers.Get().(*frameBuffer)
	n, err := io.ReadFull(f.in, buffer[:min(f.unread, int64(len(buffer)))])
	if err == nil {
		f.unread, f.held, f.buffer = f.unread-int64(n), buffer[:n], buffer
	}
	return err
}
