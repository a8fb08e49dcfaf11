package wire

import (
	"fmt"
	"io"
	"sync"
	"syscall"
)

// ErrReset is returned, wrapped, by a Tunnel that ended without a half-close.
// It matches syscall.ECONNRESET.
var ErrReset = fmt.Errorf("tunnel: %w", syscall.ECONNRESET)

// Tunnel carries one TCP connection. Its end is a frame, because proxies turn
// half-closes and resets alike into a plain close, and truncation would then look
// like success. One goroutine may read while others write.
type Tunnel struct {
	conn io.ReadWriteCloser

	frames   *frameReader
	unread   []byte
	received int64
	readErr  error

	mu    sync.Mutex // guards the rest, and writes to conn
	out   []byte
	sent  int64
	ended bool
}

// NewTunnel takes ownership of conn.
func NewTunnel(conn io.ReadWriteCloser) *Tunnel {
	return &Tunnel{conn: conn, frames: newFrameReader(conn)}
}

// Read returns io.EOF only after the peer's CloseWrite.
func (t *Tunnel) Read(p []byte) (int, error) {
	for len(t.unread) == 0 {
		if t.readErr != nil {
			return 0, t.readErr
		}
		t.readErr = t.fill()
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *Tunnel) fill() error {
	f, err := t.frames.next()
	switch {
	case err != nil:
		// Not wrapped, so that the transport's io.EOF cannot pass for the peer's.
		err = fmt.Errorf("%w (%s)", ErrReset, err.Error())
	case f.offset != t.received || f.kind > kindReset:
		err = f.violation()
	case f.kind == kindReset:
		err = ErrReset
	case f.kind == kindEnd:
		return io.EOF
	default:
		t.unread = f.payload
		t.received += int64(len(f.payload))
		return nil
	}
	_ = t.conn.Close() // so that writes fail too
	return err
}

// AwaitClose discards what is left until the peer closes the tunnel. It takes the
// place of Read, to notice a peer that goes away after its half-close.
func (t *Tunnel) AwaitClose() {
	_, _ = io.Copy(io.Discard, t.conn) // an error is a close too
}

// Write returns once p has been handed to the transport.
func (t *Tunnel) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) {
		n := min(len(p)-written, maxPayload)
		if err := t.send(kindData, p[written:written+n]); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// CloseWrite gives the peer io.EOF after what has been written. Reading goes on.
func (t *Tunnel) CloseWrite() error { return t.send(kindEnd, nil) }

// Reset gives the peer ErrReset after what has been written.
func (t *Tunnel) Reset() error { return t.send(kindReset, nil) }

// Close releases the transport. Without a CloseWrite first, the peer sees a reset.
func (t *Tunnel) Close() error { return t.conn.Close() }

func (t *Tunnel) send(k kind, p []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return io.ErrClosedPipe
	}
	t.out = frame{kind: k, offset: t.sent, payload: p}.appendTo(t.out[:0])
	t.sent += int64(len(p))
	t.ended = k != kindData
	_, err := t.conn.Write(t.out)
	return err
}
