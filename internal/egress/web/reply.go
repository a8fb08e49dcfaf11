package web

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"sallyport/internal/egress/gate"
)

// headDelay is how long a reply's head waits for the start of its body, so that
// a short reply leaves in one segment.
const headDelay = time.Millisecond

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// replyWriter keeps goproxy from writing a 101, after which it would lose the
// end of the connection.
type replyWriter struct {
	http.ResponseWriter
	x *exchange
}

func (w replyWriter) WriteHeader(status int) {
	if w.x.switched == nil {
		w.ResponseWriter.WriteHeader(status)
	}
	w.x.interim.release()
}

func (w replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// replyBody is an origin's body. goproxy copies it with io.Copy, and so through
// WriteTo, which adds what goproxy lacks: each piece is sent as it arrives, and
// a body that is cut short is noticed.
type replyBody struct {
	io.ReadCloser
	x     *exchange
	sized bool
}

func (b *replyBody) WriteTo(io.Writer) (written int64, err error) {
	w := b.x.w
	control := http.NewResponseController(w)
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)

	flushed := make(chan struct{})
	head := time.AfterFunc(headDelay, func() {
		_ = control.Flush() // a failure shows in the next write
		close(flushed)
	})
	for {
		n, readErr := b.Read(buf[:])
		if head != nil && !head.Stop() {
			<-flushed
		}
		head = nil
		if readErr != nil && b.x.flow.Context().Err() != nil {
			readErr = b.x.flow.Context().Err() // an origin may answer the cut by ending its body
		}
		complete := errors.Is(readErr, io.EOF)
		if n > 0 {
			n, err = w.Write(buf[:n])
			written += int64(n)
		}
		// Without a flush net/http would give a short chunked body a length.
		if err == nil && (!complete || !b.sized) {
			err = control.Flush()
		}
		switch {
		case err != nil:
			b.x.err, b.x.truncated = gate.ErrClientGone, true
			return written, err
		case complete:
			return written, nil
		case readErr != nil:
			b.x.err, b.x.truncated = readErr, true
			return written, readErr
		}
	}
}
