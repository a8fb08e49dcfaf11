package safepath

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"sallyport/internal/guest/gvisor"
)

// MountID returns the id of the mount that f is on, as in mountinfo, or "" if it is unknown.
// It reads /proc, which unlike statx has had the id since Linux 3.15. gVisor has it in
// neither, but gives each of the engine's mounts a device of its own, which stands in for it.
func MountID(f *os.File) string {
	if st := new(unix.Stat_t); gvisor.Running() && unix.Fstat(int(f.Fd()), st) == nil {
		return fmt.Sprint("device ", st.Dev)
	}
	info, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", f.Fd())) // without it there is no id
	_, rest, _ := strings.Cut(string(info), "mnt_id:")
	id, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(id)
}
