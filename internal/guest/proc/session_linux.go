package proc

import (
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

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
