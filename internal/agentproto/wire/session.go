package wire

import (
	"io"
	"net"
	"slices"
	"sync"
)

// Session is one end of a command's streams. It runs over one connection at a
// time, and the next carries on at the exact byte where the last one broke.
type Session struct {
	// These never change. A stream has an entry in exactly one of them.
	senders   [streamCount]*Sender
	receivers [streamCount]*Receiver
	delivered chan struct{}

	mu       sync.Mutex
	readable [streamCount]sync.Cond // a Read may proceed
	writable sync.Cond              // a Write may proceed
	sendable sync.Cond              // there may be a frame to send
	current  *Connection
	closed   bool
}

// NewClientSession returns the end that sends Control and Stdin.
func NewClientSession() *Session { return newSession(Control, Stdin) }

// NewAgentSession returns the end that sends Stdout, Stderr and Status.
func NewAgentSession() *Session { return newSession(Stdout, Stderr, Status) }

func newSession(sends ...Stream) *Session {
	s := &Session{delivered: make(chan struct{})}
	s.writable.L, s.sendable.L = &s.mu, &s.mu
	for id := range streamCount {
		s.readable[id].L = &s.mu
		if slices.Contains(sends, id) {
			s.senders[id] = &Sender{session: s, id: id, stopped: make(chan struct{})}
		} else {
			s.receivers[id] = &Receiver{session: s, id: id}
		}
	}
	return s
}

// Sender returns a stream that this end sends.
func (s *Session) Sender(id Stream) *Sender { return s.senders[id] }

// Receiver returns a stream that this end receives.
func (s *Session) Receiver(id Stream) *Receiver { return s.receivers[id] }

// Delivered is closed once the peer has consumed all of this end's streams to their ends.
func (s *Session) Delivered() <-chan struct{} { return s.delivered }

// Received reports whether all of the peer's streams have arrived whole, so that
// reading them needs no connection.
func (s *Session) Received() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(s.receivers[:], func(r *Receiver) bool { return r != nil && !r.ended })
}

// Close ends the current connection and fails blocked reads and writes.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.disconnectLocked(net.ErrClosed)
	s.writable.Broadcast()
	for id := range s.readable {
		s.readable[id].Broadcast()
	}
}

// Restart prepares for a different peer, which counts from zero. It gets whatever
// the last one did not acknowledge. Unread input from the last one is dropped,
// unless that input was complete; a stream that has ended does not reopen.
func (s *Session) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnectLocked(net.ErrClosed)
	for id := range streamCount {
		if w := s.senders[id]; w != nil {
			w.acked, w.done = 0, false
			continue
		}
		r := s.receivers[id]
		r.received = 0
		if r.ended {
			r.stopped = true
		} else {
			r.buf.Reset()
		}
	}
}

// Connection is a Session's use of one transport.
type Connection struct {
	session  *Session
	conn     io.ReadWriteCloser
	ended    chan struct{} // closed once err is set
	err      error
	gotFrame bool // guarded by the session's lock
}

// Connect makes conn the session's connection, ending any other. It does not block.
// The caller must call Run.
func (s *Session) Connect(conn io.ReadWriteCloser) *Connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnectLocked(net.ErrClosed)
	c := &Connection{session: s, conn: conn, ended: make(chan struct{})}
	s.current = c
	for id := range streamCount {
		if w := s.senders[id]; w != nil {
			w.resumed, w.endSent = false, false
			continue
		}
		r := s.receivers[id]
		r.ackSent, r.resumeSent, r.stopSent, r.doneSent, r.endSeen = 0, false, false, false, false
	}
	if s.closed {
		s.disconnectLocked(net.ErrClosed)
	}
	return c
}

func (s *Session) disconnectLocked(cause error) {
	if c := s.current; c != nil {
		s.current, c.err = nil, cause
		close(c.ended)
		s.sendable.Broadcast()
	}
}

// Run moves frames until the connection fails or is ended, closes it and returns
// why. It also reports whether the peer sent a valid frame. Its goroutines no longer
// touch the streams by then, and end as soon as the transport unblocks them.
func (c *Connection) Run() (gotFrame bool, err error) {
	go func() { c.fail(c.receive()) }()
	go func() { c.fail(c.send()) }()
	<-c.ended
	_ = c.conn.Close() // c.err says what matters
	return c.gotFrame, c.err
}

func (c *Connection) fail(cause error) {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == c {
		s.disconnectLocked(cause)
	}
}

func (c *Connection) receive() error {
	frames := newFrameReader(c.conn)
	for {
		f, err := frames.next()
		if err != nil {
			return err
		}
		if err := c.handle(f); err != nil {
			return err
		}
	}
}

func (c *Connection) handle(f frame) error {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch {
	case s.current != c:
		return net.ErrClosed
	case s.senders[f.stream] != nil:
		err = s.senders[f.stream].handleLocked(f)
	case f.kind == kindData || f.kind == kindEnd:
		err = s.receivers[f.stream].handleLocked(f)
	default:
		err = f.violation()
	}
	if err != nil {
		return err
	}
	c.gotFrame = true
	if !slices.ContainsFunc(s.senders[:], func(w *Sender) bool { return w != nil && !w.done }) {
		closeOnce(s.delivered)
	}
	return nil
}

func (c *Connection) send() error {
	var batch []byte
	for {
		batch = c.awaitFrames(batch[:0])
		if batch == nil {
			return net.ErrClosed
		}
		if _, err := c.conn.Write(batch); err != nil {
			return err
		}
	}
}

// awaitFrames appends the frames that are ready to send, and waits if there are none. It returns nil once
// the connection is over.
func (c *Connection) awaitFrames(b []byte) []byte {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.current == c {
		for id := range streamCount {
			if w := s.senders[id]; w != nil {
				b = w.appendFramesLocked(b)
			} else {
				b = s.receivers[id].appendFramesLocked(b)
			}
		}
		if len(b) > 0 {
			return b
		}
		s.sendable.Wait()
	}
	return nil
}
