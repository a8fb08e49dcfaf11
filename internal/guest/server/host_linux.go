package server

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"sallyport/internal/guest/account"
)

// Host is what the agent does for itself where no container engine does it. The
// zero value, in a container, does nothing.
type Host struct {
	// ReadyFD gets one byte, and is closed, once the agent listens.
	ReadyFD int
	// Processes limits the threads in the agent's user namespace. Set any further
	// out, the limit would count the processes that look after the sandbox too.
	Processes uint64
}

// Settle must be called before any command starts.
func (h Host) Settle() error {
	if h.ReadyFD == 0 {
		return nil
	}
	// Commands run as the agent's own user, who could otherwise trace it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return err
	}
	limit.Max = min(limit.Max, h.Processes)
	limit.Cur = limit.Max
	if err := syscall.Setrlimit(unix.RLIMIT_NPROC, &limit); err != nil {
		return fmt.Errorf("limiting processes: %w", err)
	}
	ready := os.NewFile(uintptr(h.ReadyFD), "ready")
	_, err := ready.Write([]byte{0})
	return errors.Join(err, ready.Close())
}

// checkSwitch refuses a user that an agent without privileges cannot become.
func checkSwitch(u account.User) error {
	if os.Geteuid() != 0 && u.Credential() != nil {
		return fmt.Errorf("this sandbox has only one user, so nothing can run as %d:%d; leave the user out, or use the docker runtime", u.UID, u.GID)
	}
	return nil
}
