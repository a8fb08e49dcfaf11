package control

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/yamux"

	"sallyport/internal/egress/dial"
	et "sallyport/internal/egress/egresstest"
)

// dialThrough returns a connection through a session to an origin.
func dialThrough(t *testing.T, serve func(*et.Conn)) (*pair, dial.Conn) {
	t.Helper()
	origin := et.NewOrigin(t, serve)
	p := newPair(t, func(ctx context.Context, _ uint16) (dial.Conn, error) { return dial.TCP(ctx, et.AddrOf(origin)) })
	conn, err := p.toSidecar.Dial(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(et.Patience))
	return p, conn
}

// bulk reads a transfer that may take any time but must not stall.
type bulk struct{ conn dial.Conn }

func (b bulk) Read(p []byte) (int, error) {
	_ = b.conn.SetDeadline(time.Now().Add(et.Patience))
	return b.conn.Read(p)
}

func TestRelayCarriesBytesAndAHalfClose(t *testing.T) {
	sent := make([]byte, 3<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	_, conn := dialThrough(t, func(c *et.Conn) {
		if all, err := io.ReadAll(c); err == nil {
			_, _ = c.Write(all)
		}
	})
	_, err := conn.Write(sent)
	if err = errors.Join(err, conn.CloseWrite()); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(bulk{conn}); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back (%v)", len(got), len(sent), err)
	}
}

func TestTruncationNeverLooksLikeAnEnd(t *testing.T) {
	_, reset := dialThrough(t, func(c *et.Conn) {
		c.Head()
		c.Reset()
	})
	_, _ = io.WriteString(reset, "\r\n\r\n")
	p, orphaned := dialThrough(t, et.Echo)
	p.toLauncher.Close()
	for name, conn := range map[string]dial.Conn{"a reset": reset, "the session's end": orphaned} {
		if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("%s reads as %v", name, err)
		}
	}
}

func TestStalledRelayHoldsUpNoOrder(t *testing.T) {
	p, conn := dialThrough(t, func(c *et.Conn) { _, _ = io.Copy(c, rand.NewChaCha8([32]byte{})) })
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	go func() {
		for o, err := p.toLauncher.Next(); err == nil; o, err = p.toLauncher.Next() {
			p.toLauncher.Send(Report{Ack: o.Seq})
		}
	}()
	ctx, cancel := context.WithTimeout(t.Context(), et.Patience)
	defer cancel()
	for range 200 {
		if err := p.toSidecar.Do(ctx, Order{}); err != nil {
			t.Fatal(err)
		}
		<-p.reports
	}
}

// streams returns a connection in a session and the bare stream at its other end.
func streams(t *testing.T) (*streamConn, *yamux.Stream) {
	near, far := net.Pipe()
	conf := yamux.DefaultConfig()
	conf.LogOutput = io.Discard
	client, _ := yamux.Client(near, conf)
	server, _ := yamux.Server(far, conf)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	opened, err1 := client.OpenStream()
	accepted, err2 := server.AcceptStream()
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	return &streamConn{Stream: opened}, accepted
}

func TestNothingFollowsAFailedWrite(t *testing.T) {
	conn, far := streams(t)
	_ = conn.SetWriteDeadline(time.Now().Add(20 * time.Millisecond))
	if _, err := conn.Write(make([]byte, 1<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a write that nobody reads gives %v", err)
	}
	_ = conn.SetWriteDeadline(time.Time{})
	go func() { _, _ = io.Copy(io.Discard, far) }()
	if conn.CloseWrite() == nil {
		t.Error("a half-close was written into the middle of a chunk")
	}
}

func FuzzRelayedRead(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00\x00\x01!\x00\x00\x00\x00after"), uint8(0), uint8(0))
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00"), uint8(2), uint8(200))
	f.Add([]byte("\xff\xff\xff\xffshort"), uint8(200), uint8(1))
	f.Add([]byte("\x80\x00\x00\x00"), uint8(1), uint8(1))
	f.Fuzz(func(t *testing.T, wire []byte, writeSize, readSize uint8) {
		var want []byte
		var wantErr error = syscall.ECONNRESET
		for rest := wire; len(rest) >= 4; {
			size := int(binary.BigEndian.Uint32(rest) &^ (1 << 31))
			if rest = rest[4:]; size == 0 {
				wantErr = io.EOF
				break
			}
			size = min(size, len(rest))
			want, rest = append(want, rest[:size]...), rest[size:]
		}

		conn, far := streams(t)
		go func() {
			for part := range slices.Chunk(wire, int(writeSize)+1) {
				_, _ = far.Write(part)
			}
			_ = far.Close()
		}()
		var got []byte
		var err error
		for buf := make([]byte, int(readSize)+1); err == nil; {
			var n int
			n, err = conn.Read(buf)
			got = append(got, buf[:n]...)
		}
		if !bytes.Equal(got, want) || !errors.Is(err, wantErr) {
			t.Errorf("read %q and %v, want %q and %v", got, err, want, wantErr)
		}
	})
}

func TestRelayedWritesTheReleasedFormat(t *testing.T) {
	conn, far := streams(t)
	_, err := io.WriteString(conn, "hi")
	if err := errors.Join(err, conn.CloseWrite(), conn.Close()); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(far); string(got) != "\x00\x00\x00\x02hi\x00\x00\x00\x00" {
		t.Errorf("wrote %q, %v", got, err)
	}
}
