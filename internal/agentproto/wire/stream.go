package wire

import (
	"bytes"
	"io"
	"net"
)

// Stream names one of a Session's one-way byte streams.
type Stream uint8

// The streams, in the order in which they are served.
const (
	Control Stream = iota // to the agent: Events
	Stdin                 // to the agent
	Stdout                // to the client
	Stderr                // to the client
	Status                // to the client: one byte, the exit code
	streamCount
)

// Window is how many unconsumed bytes a stream may have. A sender keeps them for
// the next connection, and a receiver always has room for them, so a stalled
// stream never holds up another.
const Window = 1 << 20

// Sender is the writing end of a stream. The session's lock guards its fields.
type Sender struct {
	session *Session
	id      Stream
	buf     bytes.Buffer // the bytes from acked on
	acked   int64
	ended   bool
	done    bool // the peer has consumed everything
	stopped chan struct{}

	// For the current connection.
	resumed bool // sent is known
	sent    int64
	endSent bool
}

// Write blocks while the window is full. It fails with io.ErrClosedPipe after the
// peer stops reading, after End, or once the session is closed.
func (w *Sender) Write(p []byte) (int, error) {
	s := w.session
	s.mu.Lock()
	defer s.mu.Unlock()
	written := 0
	for written < len(p) {
		room := Window - w.buf.Len()
		switch {
		case w.ended || s.closed:
			return written, io.ErrClosedPipe
		case room == 0:
			s.writable.Wait()
		default:
			n := min(room, len(p)-written)
			w.buf.Write(p[written : written+n])
			written += n
			s.sendable.Broadcast()
		}
	}
	return written, nil
}

// End marks the end of the stream, after what has been written.
func (w *Sender) End() {
	w.session.mu.Lock()
	defer w.session.mu.Unlock()
	w.ended = true
	w.session.sendable.Broadcast()
}

// Stopped is closed once the peer has said that it reads no more.
func (w *Sender) Stopped() <-chan struct{} { return w.stopped }

func (w *Sender) total() int64 { return w.acked + int64(w.buf.Len()) }

func (w *Sender) handleLocked(f frame) error {
	switch {
	case f.kind == kindResume && !w.resumed && w.acked <= f.offset && f.offset <= w.total():
		w.resumed, w.sent = true, f.offset
		w.session.sendable.Broadcast()
	case f.kind == kindAck && w.resumed && w.acked <= f.offset && f.offset <= w.sent:
		w.buf.Next(int(f.offset - w.acked))
		w.acked = f.offset
		w.session.writable.Broadcast()
	case f.kind == kindDone && w.resumed && w.ended && w.sent == w.total():
		w.done = true
	case f.kind == kindStop && w.resumed:
		w.buf.Truncate(int(w.sent - w.acked))
		w.ended = true
		closeOnce(w.stopped)
		w.session.writable.Broadcast()
		w.session.sendable.Broadcast()
	default:
		return f.violation()
	}
	return nil
}

// appendFramesLocked appends at most one frame of data, so that no stream starves another.
func (w *Sender) appendFramesLocked(b []byte) []byte {
	if !w.resumed {
		return b
	}
	if p := w.buf.Bytes()[w.sent-w.acked:]; len(p) > 0 {
		p = p[:min(len(p), maxPayload)]
		b = frame{kindData, w.id, w.sent, p}.appendTo(b)
		w.sent += int64(len(p))
	}
	if w.ended && !w.endSent && w.sent == w.total() {
		b = frame{kindEnd, w.id, w.sent, nil}.appendTo(b)
		w.endSent = true
	}
	return b
}

// Receiver is the reading end of a stream. The session's lock guards its fields.
type Receiver struct {
	session  *Session
	id       Stream
	buf      bytes.Buffer // received and not yet consumed
	received int64
	ended    bool
	stopped  bool // what still arrives is dropped

	// For the current connection.
	ackSent                        int64
	resumeSent, stopSent, doneSent bool
	endSeen                        bool
}

// Read returns io.EOF only at the end that the sender marked. If the session is
// closed before that, it returns net.ErrClosed.
func (r *Receiver) Read(p []byte) (int, error) {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for r.buf.Len() == 0 {
		if r.ended {
			return 0, io.EOF
		}
		if s.closed {
			return 0, net.ErrClosed
		}
		s.readable[r.id].Wait()
	}
	s.sendable.Broadcast()
	return r.buf.Read(p)
}

// Stop drops what is unread and makes the sender's writes fail, as closing a pipe does.
func (r *Receiver) Stop() {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	r.stopped = true
	r.buf.Reset()
	r.session.sendable.Broadcast()
}

func (r *Receiver) handleLocked(f frame) error {
	switch {
	case f.offset != r.received:
		return f.violation()
	case f.kind == kindEnd:
		r.ended, r.endSeen = true, true
		r.session.sendable.Broadcast()
	case r.stopped:
		r.received += int64(len(f.payload))
	case r.ended || r.buf.Len()+len(f.payload) > Window:
		return f.violation()
	default:
		r.buf.Write(f.payload)
		r.received += int64(len(f.payload))
	}
	r.session.readable[r.id].Broadcast()
	return nil
}

func (r *Receiver) appendFramesLocked(b []byte) []byte {
	if !r.resumeSent {
		b = frame{kindResume, r.id, r.received, nil}.appendTo(b)
		r.resumeSent = true
	}
	// A stop goes before the ack of what it dropped, or a blocked Write would take that room.
	if r.stopped && !r.stopSent {
		b = frame{kindStop, r.id, 0, nil}.appendTo(b)
		r.stopSent = true
	}
	// While there is a backlog, acknowledge in large steps.
	consumed := r.received - int64(r.buf.Len())
	if unacked := consumed - r.ackSent; unacked >= Window/4 || unacked > 0 && r.buf.Len() == 0 {
		b = frame{kindAck, r.id, consumed, nil}.appendTo(b)
		r.ackSent = consumed
	}
	if r.endSeen && r.buf.Len() == 0 && !r.doneSent {
		b = frame{kindDone, r.id, 0, nil}.appendTo(b)
		r.doneSent = true
	}
	return b
}

// closeOnce closes c unless it is closed. The caller holds the session's lock.
func closeOnce(c chan struct{}) {
	select {
	case <-c:
	default:
		close(c)
	}
}
