package control

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

const maxChunk = 64 << 10

var chunks = sync.Pool{New: func() any { return new([4 + maxChunk]byte) }}

// relayed is a connection inside the session. A yamux stream has only one way to
// end, so the bytes travel in chunks with a length: an empty chunk is a
// half-close, and an end without one is a reset.
type relayed struct {
	*yamux.Stream
	closed atomic.Bool

	header    [4]byte
	headerLen int
	remaining int
	ended     bool

	writing sync.Mutex
	broken  error // a failed write may have sent part of a chunk, so none can follow
}

func (c *relayed) Read(p []byte) (int, error) {
	for c.remaining == 0 {
		if c.ended {
			return 0, io.EOF
		}
		n, err := c.Stream.Read(c.header[c.headerLen:])
		if c.headerLen += n; err != nil {
			return 0, c.translate(err)
		}
		if c.headerLen == len(c.header) {
			c.headerLen, c.remaining = 0, int(binary.BigEndian.Uint32(c.header[:])&0x7fffffff)
			if c.ended = c.remaining == 0; c.ended {
				go c.awaitClose()
			}
		}
	}
	n, err := c.Stream.Read(p[:min(len(p), c.remaining)])
	c.remaining -= n
	return n, c.translate(err)
}

// awaitClose fails writes once the other side has closed, since nothing else
// reads after a half-close and they would wait for ever.
func (c *relayed) awaitClose() {
	if _, err := c.Stream.Read(make([]byte, 1)); !errors.Is(err, yamux.ErrTimeout) {
		_ = c.Stream.Close()
	}
}

func (c *relayed) Write(p []byte) (written int, err error) {
	for len(p) > 0 && err == nil {
		n := min(len(p), maxChunk)
		if err = c.writeChunk(p[:n]); err == nil {
			written, p = written+n, p[n:]
		}
	}
	return written, err
}

func (c *relayed) CloseWrite() error { return c.writeChunk(nil) }

func (c *relayed) writeChunk(p []byte) error {
	buf := chunks.Get().(*[4 + maxChunk]byte)
	binary.BigEndian.PutUint32(buf[:], uint32(len(p)))
	size := 4 + copy(buf[4:], p)
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.broken == nil {
		_, c.broken = c.Stream.Write(buf[:size])
	}
	if c.broken == nil { // after an error yamux may still hold it
		chunks.Put(buf)
	}
	return c.translate(c.broken)
}

// Close also ends a Read in progress, which yamux's own does not.
func (c *relayed) Close() error {
	c.closed.Store(true)
	_ = c.SetDeadline(time.Unix(1, 0))
	return c.Stream.Close()
}

func (c *relayed) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, yamux.ErrTimeout) && !c.closed.Load():
		return os.ErrDeadlineExceeded
	}
	return syscall.ECONNRESET
}
