package stream

import (
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"sallyport/internal/egress/sniff"
)

// HandshakeTimeout is how long a client may take over a TLS hello or the head of
// a request. Nothing that follows has a time limit.
const HandshakeTimeout = 30 * time.Second

// How long the rest of an unfinished opening is awaited, by how sure it is to come.
var patience = [...]time.Duration{
	sniff.Possible: 100 * time.Millisecond,
	sniff.Likely:   2 * time.Second,
	sniff.Partial:  HandshakeTimeout,
}

var errTooLong = errors.New("the opening is too long")

// opening is what a client has sent so far, and what that shows.
type opening struct {
	sniff.Result
	conn   net.Conn
	buf    []byte
	paused bool  // the last read ran out of time
	err    error // why nothing more will be read
}

func (o *opening) add(b []byte) {
	o.buf = append(o.buf, b...)
	o.classify()
}

func (o *opening) classify() {
	o.Result = sniff.Classify(o.buf)
	if o.Certainty != sniff.Settled && len(o.buf) >= sniff.MaxOpening {
		o.err = errTooLong
	}
}

// read reads once, and reports whether it is worth reading again.
func (o *opening) read(deadline time.Time) bool {
	if o.err != nil {
		return false
	}
	if len(o.buf) == cap(o.buf) {
		o.buf = slices.Grow(o.buf, max(2048, len(o.buf)))
	}
	_ = o.conn.SetReadDeadline(deadline) // a closed connection fails the read
	n, err := o.conn.Read(o.buf[len(o.buf):cap(o.buf)])
	_ = o.conn.SetReadDeadline(time.Time{})
	if o.paused = !deadline.IsZero() && errors.Is(err, os.ErrDeadlineExceeded); !o.paused {
		o.err = err
	}
	o.buf = o.buf[:len(o.buf)+n]
	o.classify()
	return err == nil
}

// await reads until the opening is settled or the client has had its time, which
// is silence if it has sent nothing.
func (o *opening) await(silence time.Duration) {
	for start := time.Now(); o.Certainty != sniff.Settled; {
		wait := silence
		if len(o.buf) > 0 {
			wait = max(silence, patience[o.Certainty])
		}
		if !o.read(start.Add(wait)) {
			return
		}
	}
}

func (o *opening) awaitSettled() { o.await(HandshakeTimeout) }

// mayHideName reports whether an opening that never settled could be padding in
// front of a hello or a request, rather than the bulk of a raw protocol.
func (o *opening) mayHideName() bool {
	return o.Certainty != sniff.Possible || o.Protocol == sniff.TLS || sniff.StartsBlank(o.buf)
}
