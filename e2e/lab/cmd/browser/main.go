//go:build linux

// Command browser runs Chromium without netlink sockets.
//
// Chromium fails its requests with ERR_NETWORK_CHANGED whenever the machine gains
// or loses an interface, which happens with every container that a test starts.
// If it cannot watch the interfaces, it takes the network to be up and unchanging.
package main

import (
	"log"
	"os"
	"os/exec"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func main() {
	path, err := exec.LookPath("chromium")
	if err != nil {
		log.Fatal(err)
	}
	runtime.LockOSThread() // a filter belongs to a thread
	if err := refuseNetlink(); err != nil {
		log.Fatal(err)
	}
	log.Fatal(unix.Exec(path, append([]string{path}, os.Args[1:]...), os.Environ()))
}

func refuseNetlink() error {
	const load, ifEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const callNumber, firstArgument = 0, 16 // offsets in seccomp_data, on a little-endian machine
	filter := []unix.SockFilter{
		{Code: load, K: callNumber},
		{Code: ifEqual, K: unix.SYS_SOCKET, Jf: 3},
		{Code: load, K: firstArgument},
		{Code: ifEqual, K: unix.AF_NETLINK, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}
