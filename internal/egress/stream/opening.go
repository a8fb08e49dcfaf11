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

// patience is how long the rest of an unfinished opening is awaited, by how sure it is to come.
func (o *opening) patience() time.Duration {
	switch o.Certainty {
	case sniff.Possible:
		return 100 * time.Millisecond
	case sniff.Likely:
		return min(2*time.Second, o.timeout)
	}
	return o.timeout
}

var errTooLong = errors.New("the opening is too long")

// opening is what a client has sent so far, and what that shows.
type opening struct {
	sniff.Result
	conn      net.Conn
	timeout   time.Duration // for a handshake
	shortened bool          // buf is only the end of it
	buf       []byte
	paused    bool  // the last read ran out of time
	expired   bool  // it has had all the time that a handshake gets
	err       error // why nothing more will be read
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
			wait = max(silence, o.patience())
		}
		if !o.read(start.Add(wait)) {
			return
		}
	}
}

func (o *opening) awaitSettled() {
	o.await(o.timeout)
	o.expired = o.Certainty != sniff.Settled
}

// shorten forgets a long first line but for its end, which shows whether it is a
// request line after all.
func (o *opening) shorten() {
	const tail = 1024
	o.buf = append(append(o.buf[:0], "- "...), o.buf[len(o.buf)-tail:]...)
	o.shortened, o.err = true, nil
	o.classify()
}

// endsRequestLine reports whether a server that takes the end of the stream for
// the end of a line would read a request.
func (o *opening) endsRequestLine() bool {
	r := sniff.Classify(append(slices.Clip(o.buf), '\n'))
	return r.Protocol == sniff.HTTP && r.Certainty == sniff.Settled
}

// mayHideName reports whether an opening that never settled could be padding in
// front of a hello or a request, rather than the bulk of a raw protocol.
func (o *opening) mayHideName() bool {
	return o.Certainty != sniff.Possible || o.Protocol == sniff.TLS || sniff.StartsBlank(o.buf)
}
