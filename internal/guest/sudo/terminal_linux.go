package sudo

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"sallyport/internal/guest/proc"
)

// terminal stands between the caller's terminal and the command. A terminal belongs to one
// session, so only a new one gives the command /dev/tty and job control.
type terminal struct {
	*proc.Relay
	before *term.State
}

// ownsTerminal reports whether this process is in the foreground of a terminal, and in no
// pipeline whose other programs may want to read it.
func ownsTerminal() bool {
	group, err := unix.IoctlGetUint32(0, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp() && term.IsTerminal(1)
}

func openTerminal() (*terminal, error) {
	modes, err := unix.IoctlGetTermios(0, unix.TCGETS)
	if err != nil {
		return nil, err
	}
	relay, err := proc.NewRelay(modes, os.Stdout)
	if err != nil {
		return nil, err
	}
	t := &terminal{Relay: relay}
	if t.before, err = term.MakeRaw(0); err != nil {
		relay.End()
		return nil, err
	}
	t.resize()
	go func() { _, _ = io.Copy(struct{ io.Writer }{relay.In}, struct{ io.Reader }{os.Stdin}) }() // until this process ends
	return t, nil
}

// files returns the command's standard files.
func (t *terminal) files() []int {
	tty := t.Child()
	if !term.IsTerminal(2) {
		return []int{tty, tty, 2}
	}
	return []int{tty, tty, tty}
}

func (t *terminal) resize() {
	if size, err := unix.IoctlGetWinsize(0, unix.TIOCGWINSZ); err == nil {
		_ = t.Resize(size.Row, size.Col) // it fails only once the terminal is gone
	}
}

func (t *terminal) close() {
	t.End()
	_ = term.Restore(0, t.before) // it fails only once the terminal is gone
}
