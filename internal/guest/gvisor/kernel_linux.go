package gvisor

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Running reports whether the kernel is gVisor's. It asks the kernel and reads no file,
// so nothing in an image or a mount has a say.
var Running = sync.OnceValue(func() bool {
	var name unix.Utsname
	return unix.Uname(&name) == nil && isGVisor(unix.ByteSliceToString(name.Release[:]), unix.ByteSliceToString(name.Version[:]))
})

// isGVisor knows the constants that gVisor gives for a release and a date of build.
func isGVisor(release, version string) bool {
	return strings.HasSuffix(release, "-gvisor") || release == "4.4.0" && version == "#1 SMP Sun Jan 10 15:06:54 PST 2016"
}
