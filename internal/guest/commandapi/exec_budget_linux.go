package commandapi

import (
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxOutputBudget = 64 << 20
	// memoryShare leaves most of a small sandbox to its programs. The agent counts against the
	// sandbox's limit, and between collections its heap is twice what it keeps.
	memoryShare = 8
)

// outputBudget returns how much output all processes together may keep, given the sandbox's view of
// its control groups. Beyond that, each active one keeps only commands.MaxUnread of each stream.
func outputBudget(cgroups fs.FS) int64 {
	memory := uint64(maxOutputBudget * memoryShare)
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil { // gVisor gives the limit here
		memory = min(memory, machine.Totalram*uint64(machine.Unit))
	}
	for _, name := range []string{"memory.max", "memory/memory.limit_in_bytes"} {
		content, _ := fs.ReadFile(cgroups, name) // a missing file, like "max", is no limit
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(content)), 10, 64); err == nil {
			memory = min(memory, limit)
		}
	}
	return int64(memory / memoryShare)
}
