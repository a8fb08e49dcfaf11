package splice

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func socket(c any) (syscall.RawConn, bool) {
	s, ok := c.(syscall.Conn)
	if !ok {
		return nil, false
	}
	raw, err := s.SyscallConn()
	return raw, err == nil
}

// Probe reports the state of c's peer. It neither blocks nor disturbs a reader.
func Probe(c any) State {
	raw, ok := socket(c)
	if !ok {
		return Alive
	}
	poll := []unix.PollFd{{Events: unix.POLLRDHUP}}
	err := raw.Control(func(fd uintptr) {
		poll[0].Fd = int32(fd)
		_, _ = unix.Poll(poll, 0) // on an error no event is set
	})
	switch {
	case err != nil || poll[0].Revents&unix.POLLERR != 0:
		return Dead
	case poll[0].Revents&unix.POLLRDHUP != 0:
		return HalfClosed
	}
	return Alive
}

// unsent returns how many bytes written to c have not left yet.
func unsent(c Conn) (n int) {
	if raw, ok := socket(c); ok {
		_ = raw.Control(func(fd uintptr) {
			// A reset connection keeps its count but will never send.
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.State != unix.BPF_TCP_CLOSE {
				n = int(info.Notsent_bytes)
			}
		})
	}
	return n
}

// copyConn copies src to dst until EOF. It takes a buffer or a pipe only once
// src is readable: a buffer for short exchanges, where that costs fewer system
// calls, and a pipe for splice while reads come back large.
func copyConn(dst, src Conn, meter Meter, d Direction) error {
	from, okFrom := socket(src)
	to, okTo := socket(dst)
	if !okFrom || !okTo {
		return copyBuffered(dst, src, meter, d)
	}
	var c chunk
	fill, empty := c.fill, c.empty
	defer c.release()
	for {
		if c.sent == c.size {
			if err := from.Read(fill); err != nil {
				return err
			}
			if c.err != nil || c.size == 0 {
				return c.err
			}
		}
		before := c.sent
		n, err := meter.Allow(d, c.size-before)
		if err != nil {
			return err
		}
		c.allowed = before + n
		err = to.Write(empty)
		meter.Count(d, c.sent-before)
		if err == nil {
			err = c.err
		}
		if err != nil {
			return writeError{err}
		}
	}
}

// chunk is the bytes between one read and its writes. They are in the pipe if
// there is one, and otherwise in buf.
type chunk struct {
	buf                 *[bufferSize]byte
	pipe                *pipe
	size, allowed, sent int
	err                 error
}

// fill reads once from fd, and returns false if it must wait.
func (c *chunk) fill(fd uintptr) bool {
	if bulk := c.size >= bufferSize/2; !bulk {
		c.releasePipe()
	} else if c.pipe == nil {
		c.pipe = pipes.get() // nil when descriptors are short, and the buffer will do
	}
	if c.pipe == nil && c.buf == nil {
		c.buf = buffers.Get().(*[bufferSize]byte)
	}
	n, err := uninterrupted(func() (int, error) {
		if c.pipe != nil {
			return splice(int(fd), c.pipe.w, pipeSize)
		}
		return rawIO(unix.SYS_READ, fd, c.buf[:])
	})
	if err == unix.EAGAIN { //nolint:errorlint // a bare errno
		c.release()
		return false
	}
	c.size, c.sent, c.err = max(n, 0), 0, err
	return true
}

// empty writes what is allowed of the chunk to fd, and returns false if it must wait.
func (c *chunk) empty(fd uintptr) bool {
	for c.sent < c.allowed {
		n, err := uninterrupted(func() (int, error) {
			if c.pipe != nil {
				return splice(c.pipe.r, int(fd), c.allowed-c.sent)
			}
			return rawIO(unix.SYS_WRITE, fd, c.buf[c.sent:c.allowed])
		})
		if err == unix.EAGAIN { //nolint:errorlint // a bare errno
			return false
		} else if err != nil {
			c.err = err
			break
		}
		c.sent += n
	}
	return true
}

func (c *chunk) release() {
	c.releasePipe()
	if c.buf != nil {
		buffers.Put(c.buf)
		c.buf = nil
	}
}

func (c *chunk) releasePipe() {
	switch {
	case c.pipe == nil:
	case c.sent < c.size:
		c.pipe.close() // it still holds this connection's bytes
	default:
		pipes.put(c.pipe)
	}
	c.pipe = nil
}

func splice(from, to, limit int) (int, error) {
	n, err := unix.Splice(from, nil, to, nil, limit, unix.SPLICE_F_NONBLOCK|unix.SPLICE_F_MOVE)
	return int(n), err
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return n, err
		}
	}
}
