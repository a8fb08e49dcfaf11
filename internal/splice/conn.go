package splice

import (
	"io"
	"net"
	"time"
)

// State is what can be told of a connection's peer without reading.
type State uint8

// The states.
const (
	Alive      State = iota
	HalfClosed       // it will send no more, and may or may not be listening
	Dead
)

// SetLinger sets that option on c's socket, if it has one. It fails only if c is closed.
func SetLinger(c io.Closer, sec int) error {
	if l, ok := c.(interface{ SetLinger(int) error }); ok {
		return l.SetLinger(sec)
	}
	return nil
}

// ResetOnExit makes c end in a reset unless it is ended with Close, even if this
// process is killed.
func ResetOnExit(c io.Closer) { _ = SetLinger(c, 0) }

// Close ends c cleanly: what was written is still delivered.
func Close(c io.Closer) {
	_ = SetLinger(c, -1)
	_ = c.Close()
}

// Reset ends c so that its peer sees a failure.
func Reset(c io.Closer) {
	ResetOnExit(c)
	_ = c.Close()
}

// drain gives c's peer a moment to take what was written, which a reset would discard.
func drain(c Conn) {
	for deadline := time.Now().Add(drainTime); unsent(c) > 0 && Probe(c) != Dead && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
}

type deadliner interface{ SetDeadline(time.Time) error }

func canDeadline(a, b Conn) bool {
	_, okA := a.(deadliner)
	_, okB := b.(deadliner)
	return okA && okB
}

func setDeadline(t time.Time, conns ...Conn) {
	for _, c := range conns {
		if d, ok := c.(deadliner); ok {
			_ = d.SetDeadline(t)
		}
	}
}

// Abort is Reset, after what was written to c has had a moment to leave.
func Abort(c Conn) {
	drain(c)
	Reset(c)
}

// Widen lets several of the largest pieces wait in c, if that is a unix socket. TCP grows its
// buffers by itself. The system may allow less, and takes the memory only while bytes wait.
func Widen(c net.Conn) {
	if local, ok := c.(*net.UnixConn); ok {
		_ = local.SetWriteBuffer(4 * BulkSize) // the old size works too
	}
}
