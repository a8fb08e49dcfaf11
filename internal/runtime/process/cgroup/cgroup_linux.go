package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sallyport/internal/runtime"
	"sallyport/internal/wait"
)

// Controller is the kernel's name for a resource.
type Controller string

// The controllers that limit a sandbox.
const (
	Memory Controller = "memory"
	CPU    Controller = "cpu"
)

const (
	mountPoint = "/sys/fs/cgroup"
	procsFile  = "cgroup.procs"
	cpuPeriod  = 100_000 // microseconds, and the kernel's default
)

// Group is a cgroup, for one controller. On version 2 the controllers share a directory.
type Group struct {
	Controller Controller
	Dir        string
	V1         bool
}

// Limit makes g if it is missing, and holds it to its controller's part of r. Swap counts
// as memory, if the kernel accounts for it.
func (g Group) Limit(r runtime.Resources) error {
	if err := os.Mkdir(g.Dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	quota := int64(math.Round(r.CPUs * cpuPeriod))
	switch {
	case g.Controller == CPU && g.V1:
		// Version 1 refuses a quota above that of a cgroup further up, which then holds instead.
		return ignore(unix.EINVAL, write(g.Dir, "cpu.cfs_quota_us", quota))
	case g.Controller == CPU:
		return write(g.Dir, "cpu.max", fmt.Sprint(quota, cpuPeriod))
	case g.V1:
		return errors.Join(write(g.Dir, "memory.limit_in_bytes", r.Memory), ignore(fs.ErrNotExist, write(g.Dir, "memory.memsw.limit_in_bytes", r.Memory)))
	default:
		return errors.Join(write(g.Dir, "memory.max", r.Memory), ignore(fs.ErrNotExist, write(g.Dir, "memory.swap.max", 0)))
	}
}

// Procs returns the file that takes the id of a process that is to join g.
func (g Group) Procs() string { return filepath.Join(g.Dir, procsFile) }

// MemoryEvents returns the file in which a group for Memory counts the processes that it has killed.
func (g Group) MemoryEvents() string {
	if g.V1 {
		return filepath.Join(g.Dir, "memory.oom_control")
	}
	return filepath.Join(g.Dir, "memory.events")
}

// MountPoint returns where a program in a container looks for g.
func (g Group) MountPoint() string {
	if g.V1 {
		return filepath.Join(mountPoint, string(g.Controller))
	}
	return mountPoint
}

// Remove deletes a cgroup whose processes have ended, for which it may stay busy for a
// moment. One that is no longer this user's to delete is left to its new owner.
func Remove(ctx context.Context, dir string) (err error) {
	try := func() bool {
		err = os.Remove(dir)
		return !errors.Is(err, unix.EBUSY)
	}
	if !try() {
		wait.Retry(ctx, try)
	}
	return ignore(fs.ErrPermission, ignore(fs.ErrNotExist, err))
}

// write sets a file of a cgroup. Unlike os.WriteFile, it says so if there is no such file.
func write(dir, name string, value any) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(f, value)
	return errors.Join(err, f.Close())
}

func ignore(harmless, err error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
