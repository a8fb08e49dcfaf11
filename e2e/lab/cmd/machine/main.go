//go:build linux

// Command machine turns new network, pid and mount namespaces into a machine whose
// whole internet is the lab's servers, and runs a command there:
//
//	machine DIR COMMAND...
//
// DIR is the lab's directory, where the file "pid" gets the id by which the real machine knows this
// process. It is the first, so all else ends when it does.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// The first thread stays with main, so that /proc/1 never shows the internet's namespace.
func init() { runtime.LockOSThread() }

func main() {
	log.SetFlags(0)
	status, err := run(os.Args[1], os.Args[2:])
	if err != nil {
		log.Fatal("lab: ", err)
	}
	os.Exit(status)
}

func run(dir string, command []string) (status int, err error) {
	if err := checkNamespaces(); err != nil {
		return 0, err
	}
	// Until it is replaced, /proc is the real machine's.
	pid, err := os.Readlink("/proc/self")
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "pid"), []byte(pid), 0o644)); err != nil {
		return 0, err
	}
	if err := mountPrivately(); err != nil {
		return 0, fmt.Errorf("make the machine's mounts: %w", err)
	}
	servers, err := connect(dir)
	if err != nil {
		return 0, fmt.Errorf("make the machine's network: %w", err)
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for { // orphans, such as daemons, are ours to collect too
		var ended unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &ended, 0, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case pid == servers.Pid:
			return 0, errors.New("the servers have stopped")
		case pid == cmd.Process.Pid && ended.Signaled():
			return 128 + int(ended.Signal()), nil
		case pid == cmd.Process.Pid:
			return ended.ExitStatus(), nil
		}
	}
}
