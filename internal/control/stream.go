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

	"sallyport/internal/framed"
	"sallyport/internal/splice"
)

// streamFormat has a frame's size as its whole header. A launcher must be able to use the
// sidecar of an earlier release, which may be the only holder of secret values and of records.
var streamFormat = &framed.Format{
	HeaderSize:   4,
	MaxPayload:   splice.BulkSize,
	AppendHeader: func(b []byte, _ int64, size int) []byte { return binary.BigEndian.AppendUint32(b, uint32(size)) },
	ParseHeader:  func(h []byte, _ int64) (int, error) { return int(binary.BigEndian.Uint32(h) & 0x7fffffff), nil },
}

// streamConn is a connection inside the session. A yamux stream has only one way to end, so the
// bytes travel in frames: an end without a half-close is a reset.
type streamConn struct {
	*yamux.Stream
	in         framed.Reader
	out        framed.Writer
	halfClosed sync.Once // by the other side
	closed     atomic.Bool
}

func (c *streamConn) Read(p []byte) (int, error) {
	n, err := c.in.Read(c.Stream, streamFormat, p)
	if errors.Is(err, io.EOF) {
		c.halfClosed.Do(func() { go c.awaitClose() })
		return n, io.EOF
	}
	return n, c.translate(err)
}

// awaitClose fails writes once the other side has closed, since nothing else
// reads after a half-close and they would wait for ever.
func (c *streamConn) awaitClose() {
	if _, err := c.Stream.Read(make([]byte, 1)); !errors.Is(err, yamux.ErrTimeout) {
		_ = c.Stream.Close()
	}
}

func (c *streamConn) Write(p []byte) (int, error) {
	n, err := c.out.Write(c.Stream, streamFormat, p)
	return n, c.translate(err)
}

// ReadFrom keeps net/http from sending a body of known length in small pieces.
func (c *streamConn) ReadFrom(r io.Reader) (int64, error) { return splice.Copy(c, r) }

func (c *streamConn) CloseWrite() error { return c.translate(c.out.End(c.Stream, streamFormat)) }

// Close also ends a Read in progress, which yamux's own does not.
func (c *streamConn) Close() error {
	c.closed.Store(true)
	_ = c.SetDeadline(time.Unix(1, 0))
	return c.Stream.Close()
}

func (c *streamConn) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, yamux.ErrTimeout) && !c.closed.Load():
		return os.ErrDeadlineExceeded
	}
	return syscall.ECONNRESET
}
