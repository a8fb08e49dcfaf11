package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Stdio is a process's three standard files, and our ends of them. Our ends support
// deadlines, and Close interrupts them.
type Stdio struct {
	// Out is nil if the output goes elsewhere. With a terminal In and Out are its
	// master side, and Err is nil.
	In, Out, Err *os.File

	terminal      bool
	stdinControls bool // the process's controlling terminal is its stdin, and not as usual its stderr
	child         [3]*os.File
	childEnds     []*os.File // to close once the child has its copies
}

// newPipes returns three pipes. They belong to uid and gid, since opening /dev/stdout
// and the like checks a pipe's owner.
func newPipes(uid, gid int) (*Stdio, error) {
	s := new(Stdio)
	for fd, ours := range []**os.File{&s.In, &s.Out, &s.Err} {
		var err error
		if *ours, err = s.pipe(fd, uid, gid); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// newRedirected returns a pipe for stdin, and sends output to the given files, which
// stay the caller's. Those that are pipes are given to uid.
func newRedirected(stdout, stderr *os.File, uid, gid int) (*Stdio, error) {
	s := &Stdio{child: [3]*os.File{1: stdout, 2: stderr}}
	var err error
	if s.In, err = s.pipe(0, uid, gid); err != nil {
		return nil, err
	}
	for _, f := range s.child[1:] {
		if info, err := f.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			// If the pipe's owner is outside our user namespace this fails, and all
			// that is lost is reopening it.
			_ = f.Chown(uid, -1)
		}
	}
	return s, nil
}

// pipe makes the child's file fd, and returns our end.
func (s *Stdio) pipe(fd, uid, gid int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("making a pipe: %w", err)
	}
	ours, theirs := ends[0], ends[1]
	if fd == 0 {
		ours, theirs = theirs, ours
	}
	if err := errors.Join(unix.SetNonblock(ours, true), unix.Fchown(theirs, uid, gid)); err != nil {
		return nil, errors.Join(fmt.Errorf("preparing a pipe for uid %d: %w", uid, err), unix.Close(ours), unix.Close(theirs))
	}
	s.child[fd] = os.NewFile(uintptr(theirs), "pipe")
	s.childEnds = append(s.childEnds, s.child[fd])
	return os.NewFile(uintptr(ours), "pipe"), nil
}

// newTerminal returns a pseudo-terminal that belongs to uid.
//
// We keep the child's side open too. Otherwise a process that closed its standard
// files would end our reads, and closing the master would then hang it up.
func newTerminal(uid int, rows, cols uint16) (_ *Stdio, err error) {
	s := &Stdio{terminal: true}
	defer func() {
		if err != nil {
			s.Close()
			err = fmt.Errorf("making a terminal: %w", err)
		}
	}()
	if s.In, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, err
	}
	s.Out = s.In
	var number uint32
	err = control(s.In, func(fd int) (err error) {
		number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		return errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	})
	if err != nil {
		return nil, err
	}
	tty, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	s.child = [3]*os.File{tty, tty, tty}
	if err := errors.Join(tty.Chown(uid, -1), s.Resize(rows, cols)); err != nil {
		return nil, err
	}
	return s, nil
}

// Resize sets the terminal's size. Without a terminal it does nothing.
func (s *Stdio) Resize(rows, cols uint16) error {
	if !s.terminal {
		return nil
	}
	return control(s.In, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
	})
}

// Close closes every file that s opened. It may be called more than once.
func (s *Stdio) Close() {
	closeAll(s.childEnds...)
	closeAll(s.In, s.Out, s.Err)
	if s.terminal {
		closeAll(s.child[2])
	}
}

// closeAll is for pipes and terminals, whose Close loses nothing. Files may be nil or closed.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// control runs fn on f's descriptor. Unlike f.Fd, it leaves f non-blocking.
func control(f *os.File, fn func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var inner error
	if err := raw.Control(func(fd uintptr) { inner = fn(int(fd)) }); err != nil {
		return err
	}
	return inner
}

const (
	copyBuffer = 64 << 10 // a pipe's usual capacity
	// maxTerminalBacklog is more than the kernel holds for a terminal.
	maxTerminalBacklog = 1 << 20
	ctrlD              = 0x04
)

// Feed copies r to the process's stdin until either fails or r ends, and then ends
// the process's input.
func (s *Stdio) Feed(r io.Reader) {
	buf, last := make([]byte, copyBuffer), byte('\n')
	for {
		n, err := r.Read(buf)
		if n > 0 {
			last = buf[n-1]
			_, failure := s.In.Write(buf[:n])
			err = errors.Join(err, failure)
		}
		if err != nil {
			break
		}
	}
	if !s.terminal {
		closeAll(s.In)
		return
	}
	// A terminal has no half-close. Its end of input is a Ctrl-D on an empty line.
	end := []byte{ctrlD}
	if last != '\n' && last != '\r' {
		end = append(end, ctrlD)
	}
	_, _ = s.In.Write(end) // fails only if the terminal is gone
}

// Collect copies src, which is a Stdio's Out or Err, to w. It returns when src ends,
// or when p has ended and all that was written before is copied, even if a child of p
// still holds src. Closing unwanted closes src, so that p's writes fail.
func (p *Process) Collect(w io.Writer, src *os.File, unwanted <-chan struct{}) {
	CollectUntil(p.exited, w, src, unwanted)
}

// CollectUntil is Collect, with the closing of ended in place of a process's end.
func CollectUntil(ended <-chan struct{}, w io.Writer, src *os.File, unwanted <-chan struct{}) {
	finished := make(chan struct{})
	defer close(finished)
	go func() {
		select {
		case <-ended:
			_ = src.SetReadDeadline(time.Now()) // fails only if src is closed
		case <-unwanted:
			closeAll(src)
		case <-finished:
		}
	}()

	buf := make([]byte, copyBuffer)
	_, err := io.CopyBuffer(w, struct{ io.Reader }{src}, buf)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = copyBacklog(w, src, buf)
	}
	if err != nil {
		closeAll(src)
	}
}

// copyBacklog copies what src holds without waiting for more. It stops at src's
// capacity, since a surviving child may refill it for ever.
func copyBacklog(w io.Writer, src *os.File, buf []byte) error {
	return control(src, func(fd int) error {
		left, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
		if err != nil {
			left = maxTerminalBacklog
		}
		for left > 0 {
			n, _ := unix.Read(fd, buf) // EAGAIN is the usual end, and any other error is one too
			if n <= 0 {
				break
			}
			if _, err := w.Write(buf[:n]); err != nil {
				return err
			}
			left -= n
		}
		return nil
	})
}

// Release ends our use of s after its process's end. A terminal is hung up. Output
// pipes are read and discarded for as long as anything holds them, so that a server
// left in the background does not die of its next log line.
func (s *Stdio) Release() {
	if s.terminal || s.Out == nil {
		s.Close()
		return
	}
	closeAll(s.In)
	for _, f := range []*os.File{s.Out, s.Err} {
		go func() {
			defer closeAll(f)
			// The deadline that Collect sets may come at any time.
			for f.SetReadDeadline(time.Time{}) == nil {
				if _, err := io.Copy(io.Discard, f); !errors.Is(err, os.ErrDeadlineExceeded) {
					return
				}
			}
		}()
	}
}
