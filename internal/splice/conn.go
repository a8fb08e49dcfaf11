package splice

import (
	"io"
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

type lingerer interface{ SetLinger(sec int) error }

// ResetOnExit makes c end in a reset unless it is ended with Close, even if this
// process is killed.
func ResetOnExit(c io.Closer) {
	if l, ok := c.(lingerer); ok {
		_ = l.SetLinger(0) // fails only if c is closed already
	}
}

// Close ends c cleanly: what was written is still delivered.
func Close(c io.Closer) {
	if l, ok := c.(lingerer); ok {
		_ = l.SetLinger(-1)
	}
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
