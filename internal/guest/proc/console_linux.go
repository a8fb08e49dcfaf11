package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Console connects a shell that a program drives. Its stdin and stdout are pipes, for
// control lines and reports. Its stderr is a terminal, which is for the commands it runs.
type Console struct {
	*Stdio
	Control, Reports *os.File

	modes *unix.Termios

	mu   sync.Mutex // held from a read of the terminal to its write to sink
	sink io.Writer
	buf  []byte
}

// NewConsole returns a console that belongs to uid and gid. Its terminal leaves line
// endings as they are written. Output is discarded until the first Redirect.
func NewConsole(uid, gid int, rows, cols uint16) (*Console, error) {
	stdio, err := newTerminal(uid, rows, cols)
	if err != nil {
		return nil, err
	}
	c := &Console{Stdio: stdio, sink: io.Discard, buf: make([]byte, copyBuffer)}
	var controlErr, reportsErr error
	c.Control, controlErr = stdio.pipe(0, uid, gid)
	c.Reports, reportsErr = stdio.pipe(1, uid, gid)
	err = control(c.In, func(fd int) (err error) {
		if c.modes, err = unix.IoctlGetTermios(fd, unix.TCGETS); err != nil {
			return err
		}
		c.modes.Oflag &^= unix.ONLCR
		return unix.IoctlSetTermios(fd, unix.TCSETS, c.modes)
	})
	if err := errors.Join(controlErr, reportsErr, err); err != nil {
		closeAll(c.Control, c.Reports)
		stdio.Close()
		return nil, fmt.Errorf("making a console: %w", err)
	}
	go c.copyOutput()
	return c, nil
}

// Path is where the shell can open the terminal.
func (c *Console) Path() string { return c.child[2].Name() }

// Reset undoes what a command did to the terminal's modes, and drops unread input.
func (c *Console) Reset() error {
	return control(c.child[2], func(fd int) error {
		return errors.Join(unix.IoctlSetTermios(fd, unix.TCSETS, c.modes), unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH))
	})
}

// copyOutput ends once the console is released and no process has the terminal open.
func (c *Console) copyOutput() {
	defer c.Close()
	raw, err := c.Out.SyscallConn()
	for err == nil {
		var inner error
		err = raw.Read(func(fd uintptr) bool {
			c.mu.Lock()
			defer c.mu.Unlock()
			var n int
			n, inner = unix.Read(int(fd), c.buf)
			if n > 0 {
				_, _ = c.sink.Write(c.buf[:n]) // a sink that fails does not stop the reading
			} else if inner == nil {
				inner = io.EOF
			}
			return !errors.Is(inner, unix.EAGAIN)
		})
		if err == nil && !errors.Is(inner, unix.EINTR) {
			err = inner
		}
	}
}

// Redirect gives the current sink all that has been written so far, and w what follows.
// Neither may block.
func (c *Console) Redirect(w io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = copyBacklog(c.sink, c.Out, c.buf) // fails only if the terminal is gone
	c.sink = w
}

// Foreground returns a function that signals the process group now in the terminal's
// foreground, and reports whether it exists. The shell's own group is left alone.
func (c *Console) Foreground(shell *Process) func(syscall.Signal) bool {
	var group uint32
	err := control(c.In, func(fd int) (err error) {
		group, err = unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		return err
	})
	return func(sig syscall.Signal) bool {
		return err == nil && group > 1 && int(group) != shell.pid && unix.Kill(-int(group), sig) == nil
	}
}

// Release ends our use of c after the shell's end. The terminal is not hung up, so
// that a server left in the background does not fail at its next log line.
func (c *Console) Release() {
	c.Redirect(io.Discard)
	closeAll(c.childEnds...)
	closeAll(c.Control, c.Reports, c.child[2])
}
