package proc

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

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
	finished := make(chan struct{})
	defer close(finished)
	go func() {
		select {
		case <-p.exited:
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
