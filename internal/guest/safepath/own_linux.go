package safepath

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// publicEntries are those of a process in /proc that the kernel shows whole to any other process.
var publicEntries = []string{"cgroup", "cmdline", "comm", "limits", "mountinfo", "mounts", "net", "status"}

// checkNotOwn refuses this process's private entries in /proc, and a change to any. The kernel lets
// a thread into those of its own process whatever its ids, so a user's rights alone would not keep
// the agent's memory, environment and descriptors from a request, as they do from a command.
//
// An open descriptor of a directory in /proc stays with its process. So once the directory that
// holds resolved is open, no new thread can outdate the answer.
func checkNotOwn(resolved string, intent Intent) error {
	below, ok := strings.CutPrefix(resolved, "/proc/")
	names := strings.Split(below, "/")
	if !ok || len(names) < 2 || strings.Trim(names[0], "0123456789") != "" {
		return nil
	}
	// Every thread has a directory of its own, though only the first is listed.
	if _, err := os.Lstat("/proc/self/task/" + names[0]); os.IsNotExist(err) {
		return nil
	}
	entry := names[1:]
	if entry[0] == "task" {
		entry = entry[min(2, len(entry)):]
	}
	if len(entry) == 0 || intent&(Change|Parents) == 0 && slices.Contains(publicEntries, entry[0]) {
		return nil
	}
	return unix.EACCES
}

// readlink is os.Readlink, except for this process's own links.
func readlink(resolved string) (string, error) {
	if err := checkNotOwn(resolved, 0); err != nil {
		return "", err
	}
	return os.Readlink(resolved)
}
