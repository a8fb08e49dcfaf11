package proc

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Reaper collects every child of this process, orphans included. A process can have
// only one, and must then start all its children through it: os/exec would find
// their statuses taken.
type Reaper struct {
	// ForkExec starts every child. It may be replaced before the first.
	ForkExec func(path string, args []string, attr *syscall.ProcAttr) (pid int, err error)
	// resume gets each thread that has stopped for this process as its tracer.
	resume func(pid int, status unix.WaitStatus)

	// mu is held from a fork to its entry in children, and around every wait and kill.
	// So no status is missed, and no signal goes to a process id that was reused.
	mu       sync.Mutex
	children map[int]*Process
}

// NewReaper starts reaping for the rest of the process's life. Orphans come to it
// even if it is not PID 1.
func NewReaper() (*Reaper, error) {
	if os.Getpid() != 1 {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return nil, fmt.Errorf("becoming a subreaper: %w", err)
		}
	}
	r := &Reaper{ForkExec: syscall.ForkExec, resume: func(int, unix.WaitStatus) {}, children: map[int]*Process{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			for r.reapOne() {
			}
		}
	}()
	return r, nil
}

// OnStop has resume called for each thread that stops for this process as its tracer.
func (r *Reaper) OnStop(resume func(pid int, status unix.WaitStatus)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.resume = resume
}

// reapOne reports whether there may be more.
func (r *Reaper) reapOne() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var status unix.WaitStatus
	pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
	if pid <= 0 {
		return errors.Is(err, unix.EINTR)
	}
	if status.Stopped() {
		r.resume(pid, status)
	} else if p := r.children[pid]; p != nil {
		delete(r.children, pid)
		p.code = status.ExitStatus()
		if status.Signaled() {
			p.code = 128 + int(status.Signal())
		}
		close(p.exited)
	}
	return true
}

// Process is a child that leads its own session and process group.
type Process struct {
	Stdio *Stdio

	reaper *Reaper
	pid    int
	exited chan struct{} // closed once code is set
	code   int
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait returns the exit code, which is 128+n after a death by signal n.
func (p *Process) Wait() int {
	<-p.exited
	return p.code
}

// Signal signals the process or its whole group. After its end it does nothing.
func (p *Process) Signal(sig syscall.Signal, group bool) {
	p.reaper.mu.Lock()
	defer p.reaper.mu.Unlock()
	if !p.Running() {
		return
	}
	target := p.pid
	if group {
		target = -target
	}
	_ = unix.Kill(target, sig) // we may signal any child, so it can only have ended
}

// SignalSession signals every process group in p's session, and reports whether there
// was one. It works after p's end too, but is for use only just after: once the
// session is empty, its id may come to mean another.
func (p *Process) SignalSession(sig syscall.Signal) bool {
	p.reaper.mu.Lock()
	defer p.reaper.mu.Unlock()
	groups := map[int]bool{}
	if p.Running() {
		groups[p.pid] = true
	}
	entries, _ := os.ReadDir("/proc") // without it, p's own group is all we know
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if sid, err := unix.Getsid(pid); err == nil && sid == p.pid {
			if group, err := unix.Getpgid(pid); err == nil && group > 1 {
				groups[group] = true
			}
		}
	}
	for group := range groups {
		_ = unix.Kill(-group, sig) // it may have ended meanwhile
	}
	return len(groups) > 0
}
