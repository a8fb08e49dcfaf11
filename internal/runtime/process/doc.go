// Package process runs sandboxes as processes of this machine, with no engine. It
// works on Linux only. Bubblewrap (bwrap) isolates the sandbox, and package helper
// holds the supervisor and the sidecar that run beside it.
//
// A private directory for each instance holds all state, so a new launcher can pick
// up whatever an earlier one left.
package process

import "sallyport/internal/runtime/mount"

// Options configures a Runtime.
type Options struct {
	// Home is the launcher's state directory, which no sandbox may see.
	Home string
	// BinDir holds egress-proxy and sandbox-agent.
	BinDir string
	// Hidden names what else no sandbox may see, such as the Docker socket.
	Hidden []mount.Protected
	// Ports are those that the launcher serves beyond the loopback.
	Ports []uint16
}

// Unmet is a limit that the runtime cannot enforce on this machine.
type Unmet struct {
	Resource string // "memory" or "CPU"
	Why      error  // the cause and the fix
}
