// Package helper holds the two processes that run beside each sandbox of the
// process runtime. Both are commands of egress-proxy, and work on Linux only.
//
// The supervisor makes the sandbox's network namespace, runs bubblewrap in it, and
// keeps its output and exit code. The sidecar stays in the host's network, and
// serves the listeners that the supervisor passes out to it.
//
// Each starts as the first process of a pid namespace, so that its death ends all
// that it started. Each does nothing until it has read its config from stdin, and
// gives up its privileges before anything of the sandbox's can reach it.
package helper

import "sallyport/internal/confine"

// How egress-proxy is told to be a helper.
const (
	SupervisorCommand = "keeper" // a running daemon of an earlier release still passes this word
	SidecarFlag       = "on-host"
)

// The descriptors that a helper inherits.
const (
	// ReadyFD is a pipe, which gets one byte once the agent or the sidecar serves.
	ReadyFD = 3 + iota
	// channelFD is a unix packet socket between the two: a listener for the supervisor,
	// and a connection to it for the sidecar.
	channelFD
	// ownFD is the supervisor's file for the exit code, and the sidecar's control listener.
	ownFD
)

// OutOfMemory follows the exit code in its file, if the kernel killed a process of the sandbox for memory.
const OutOfMemory = " out of memory"

// Nobody is the user and group that helpers and sandboxes run as if root starts them.
const Nobody = confine.Nobody

// SupervisorConfig says which sandbox to run.
type SupervisorConfig struct {
	Bwrap string
	// Options are bubblewrap's. They reach it in a pipe, since they hold the environment.
	Options []Option
	Command []string
	Cgroups Cgroups
}

// Cgroups names files of the cgroups that bubblewrap runs in. It is zero if there are none.
type Cgroups struct {
	Procs        []string // each takes a process id
	MemoryEvents string   // counts the processes killed for memory
}

// Option is one of bubblewrap's, with its arguments.
type Option struct {
	Name string
	// Source, if set, is a host path that goes before Args.
	Source string
	// Content, if set, is put in a file whose descriptor goes before Args.
	Content string
	Args    []string
}

// SidecarConfig says what a sidecar must know of its host.
type SidecarConfig struct {
	// Ports are closed on each of the host's addresses.
	Ports []uint16
}
