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
)

// relayFormat has a frame's size as its whole header. A launcher must be able to use the
// sidecar of an earlier release, which may be the only holder of secret values and of records.
var relayFormat = &framed.Format{
	HeaderSize:   4,
	MaxPayload:   64 << 10,
	AppendHeader: func(b []byte, _ int64, size int) []byte { return binary.BigEndian.AppendUint32(b, uint32(size)) },
	ParseHeader:  func(h []byte, _ int64) (int, error) { return int(binary.BigEndian.Uint32(h) & 0x7fffffff), nil },
}

// relayed is a connection inside the session. A yamux stream has only one way to end, so the
// bytes travel in frames: an end without a half-close is a reset.
type relayed struct {
	*yamux.Stream
	in         framed.Reader
	out        framed.Writer
	halfClosed sync.Once // by the other side
	closed     atomic.Bool
}

func (c *relayed) Read(p []byte) (int, error) {
	n, err := c.in.Read(c.Stream, relayFormat, p)
	if errors.Is(err, io.EOF) {
		c.halfClosed.Do(func() { go c.awaitClose() })
		return n, io.EOF
	}
	return n, c.translate(err)
}

// awaitClose fails writes once the other side has closed, since nothing else
// reads after a half-close and they would wait for ever.
func (c *relayed) awaitClose() {
	if _, err := c.Stream.Read(make([]byte, 1)); !errors.Is(err, yamux.ErrTimeout) {
		_ = c.Stream.Close()
	}
}

func (c *relayed) Write(p []byte) (int, error) {
	n, err := c.out.Write(c.Stream, relayFormat, p)
	return n, c.translate(err)
}

func (c *relayed) CloseWrite() error { return c.translate(c.out.End(c.Stream, relayFormat)) }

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
