package wire

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"sallyport/internal/framed"
)

// ErrReset is returned, wrapped, by a Tunnel that ended without a half-close.
// It matches syscall.ECONNRESET.
var ErrReset = fmt.Errorf("tunnel: %w", syscall.ECONNRESET)

var closingFormat, resettingFormat = tunnelFormat(kindEnd), tunnelFormat(kindReset)

// tunnelFormat returns the format in which an empty frame is written with the kind last.
func tunnelFormat(last kind) *framed.Format {
	return &framed.Format{
		HeaderSize: headerSize,
		MaxPayload: maxPayload,
		AppendHeader: func(b []byte, offset int64, size int) []byte {
			if size == 0 {
				return frame{kind: last, offset: offset}.appendHeader(b, 0)
			}
			return frame{kind: kindData, offset: offset}.appendHeader(b, size)
		},
		ParseHeader: func(header []byte, offset int64) (int, error) {
			f, size, err := parseHeader(header)
			if err != nil || f.offset != offset || f.kind > kindReset {
				return 0, f.violation()
			} else if f.kind == kindReset {
				return 0, ErrReset
			}
			return size, nil
		},
	}
}

// Tunnel carries one TCP connection, with its half-closes and resets. One goroutine may read
// while others write.
type Tunnel struct {
	conn io.ReadWriteCloser
	in   framed.Reader
	out  framed.Writer
}

// NewTunnel takes ownership of conn.
func NewTunnel(conn io.ReadWriteCloser) *Tunnel { return &Tunnel{conn: conn} }

// Read returns io.EOF only after the peer's CloseWrite.
func (t *Tunnel) Read(p []byte) (int, error) {
	n, err := t.in.Read(t.conn, closingFormat, p)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	_ = t.conn.Close() // so that writes fail too
	if !errors.Is(err, ErrReset) && !errors.Is(err, ErrProtocol) {
		err = fmt.Errorf("%w (%s)", ErrReset, err.Error())
	}
	return n, err
}

// AwaitClose discards what is left until the peer closes the tunnel. It takes the
// place of Read, to notice a peer that goes away after its half-close.
func (t *Tunnel) AwaitClose() {
	_, _ = io.Copy(io.Discard, t.conn) // an error is a close too
}

// Write returns once p has been handed to the transport.
func (t *Tunnel) Write(p []byte) (int, error) { return t.out.Write(t.conn, closingFormat, p) }

// CloseWrite gives the peer io.EOF after what has been written. Reading goes on.
func (t *Tunnel) CloseWrite() error { return t.out.End(t.conn, closingFormat) }

// Reset gives the peer ErrReset after what has been written.
func (t *Tunnel) Reset() error { return t.out.End(t.conn, resettingFormat) }

// Close releases the transport. Without a CloseWrite first, the peer sees a reset.
func (t *Tunnel) Close() error { return t.conn.Close() }
