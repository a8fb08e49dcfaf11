package splice

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are for non-blocking sockets, and so need not tell Go's scheduler of themselves.
// It would mistake a thread that is delivering a packet for one that is blocked, and wake
// another to take its place.

func rawIO(call, fd uintptr, b []byte) (int, error) {
	n, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// closeWrite half-closes c.
func closeWrite(c Conn) {
	raw, ok := socket(c)
	if !ok {
		_ = c.CloseWrite()
		return
	}
	_ = raw.Control(func(fd uintptr) { _, _, _ = unix.RawSyscall(unix.SYS_SHUTDOWN, fd, unix.SHUT_WR, 0) })
}
