package tally

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// Resident returns a process's resident memory, in KiB.
func Resident(pid int) (kib float64, err error) { return Memory(pid, "VmRSS") }

// Memory returns a figure of a process's status file, such as RssAnon, in KiB.
func Memory(pid int, name string) (kib float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), name+":")
	_, err = fmt.Sscan(rest, &kib)
	return kib, err
}

// Descriptors counts a process's open files.
func Descriptors(pid int) (float64, error) {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return float64(len(entries)), err
}

// CPUTime returns how long a process has run, in the kernel and outside it.
func CPUTime(pid int) (time.Duration, error) {
	const tick, firstField = 10 * time.Millisecond, 11
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(stat), ") ")
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(rest)[firstField:], " "), &user, &system)
	return (user + system) * tick, err
}
