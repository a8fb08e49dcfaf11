package helper

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// cgroups holds the files of a sandbox's cgroups, which are opened while the supervisor
// still has the rights of the user who started it.
type cgroups struct {
	procs        []*os.File
	memoryEvents *os.File // nil if memory is not limited
}

func openCgroups(files Cgroups) (c cgroups, err error) {
	for _, path := range files.Procs {
		procs, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return c, err
		}
		c.procs = append(c.procs, procs)
	}
	if files.MemoryEvents != "" {
		if c.memoryEvents, err = os.Open(files.MemoryEvents); err != nil {
			return c, err
		}
	}
	// No CPU quota applies to a real-time process.
	return c, unix.Setrlimit(unix.RLIMIT_RTPRIO, new(unix.Rlimit))
}

// add moves a process into the cgroups. It can be called once.
func (c cgroups) add(pid int) error {
	for _, procs := range c.procs {
		if _, err := fmt.Fprint(procs, pid); err != nil {
			return fmt.Errorf("entering the sandbox's cgroup: %w", err)
		}
		_ = procs.Close()
	}
	return nil
}

// ranOutOfMemory reports whether the kernel has killed one of the sandbox's processes for memory.
func (c cgroups) ranOutOfMemory() bool {
	if c.memoryEvents == nil {
		return false
	}
	events, _ := io.ReadAll(c.memoryEvents)
	_, count, found := bytes.Cut(events, []byte("\noom_kill "))
	return found && !bytes.HasPrefix(count, []byte("0"))
}
