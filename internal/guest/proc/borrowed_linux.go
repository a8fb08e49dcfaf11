package proc

import (
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Borrowed returns a Stdio of files that stay the caller's. With terminal, the first is a
// terminal of no session, and becomes the process's own.
func Borrowed(files [3]*os.File, terminal bool) *Stdio {
	return &Stdio{child: files, stdinControls: terminal}
}

// Relay is a terminal for a process that another one starts.
type Relay struct {
	*Stdio
	ended, copied chan struct{}
}

// NewRelay returns a terminal of our own user's with those modes, whose output goes to w.
func NewRelay(modes *unix.Termios, w io.Writer) (*Relay, error) {
	stdio, err := newTerminal(os.Getuid(), 0, 0)
	if err != nil {
		return nil, err
	}
	r := &Relay{Stdio: stdio, ended: make(chan struct{}), copied: make(chan struct{})}
	if err := unix.IoctlSetTermios(r.Child(), unix.TCSETS, modes); err != nil {
		stdio.Close()
		return nil, err
	}
	go func() {
		defer close(r.copied)
		CollectUntil(r.ended, struct{ io.Writer }{w}, r.Out, nil)
	}()
	return r, nil
}

// Child returns the descriptor of the process's side.
func (r *Relay) Child() int { return int(r.child[0].Fd()) }

// End is for when the process has ended. It copies the last output, and hangs up.
func (r *Relay) End() {
	close(r.ended)
	<-r.copied
	r.Close()
}

// DieIfInterrupted ends this process by SIGINT if code is that of a program which died of it.
// Otherwise a shell would go on with its script after Ctrl-C.
func DieIfInterrupted(code int) {
	if sig := syscall.Signal(code - 128); sig == syscall.SIGINT {
		signal.Reset(sig)
		runtime.LockOSThread()
		_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), sig) // if it is ignored, the code must do
	}
}

// IsTerminal reports whether s is a terminal that Start made.
func (s *Stdio) IsTerminal() bool { return s.terminal }
