package helper

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Nothing here is dialled.
func TestClosedAddresses(t *testing.T) {
	local := func(a netip.Addr) bool { return a.String() == "10.0.0.1" || a.String() == "11.0.0.1" }
	for dst, want := range map[string]bool{
		"127.0.0.1:80": true, "127.9.9.9:80": true, "[::1]:80": true, "[::ffff:127.0.0.1]:80": true, "0.0.0.0:80": true, "[::]:80": true,
		"198.19.255.254:15002": true,
		"10.0.0.1:7600":        true, "[::ffff:10.0.0.1]:7600": true, "10.0.0.1:80": false, "10.0.0.2:7600": false,
		"11.0.0.1:443": true, "11.0.0.2:443": false, "11.0.0.2:7600": false,
	} {
		if got := isForbidden(netip.MustParseAddrPort(dst), []uint16{7600}, local); got != want {
			t.Errorf("closed(%s) = %v", dst, got)
		}
	}
}

// This reads the routing table, and sends nothing.
func TestIsLocal(t *testing.T) {
	for addr, want := range map[string]bool{"127.0.0.1": true, "198.51.100.77": false} {
		if got := isLocal(netip.MustParseAddr(addr)); got != want {
			t.Errorf("isLocal(%s) = %v", addr, got)
		}
	}
}

func TestFilters(t *testing.T) {
	const arch, allow, errno = 1, unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO
	const noCall, noFamily, refused = errno | uint32(unix.ENOSYS), errno | uint32(unix.EAFNOSUPPORT), errno | uint32(unix.EPERM)
	for name, c := range map[string]struct{ arch, call, arg0, arg1, sandbox, sidecar uint32 }{
		"read":             {arch, unix.SYS_READ, unix.AF_VSOCK, unix.TIOCSTI, allow, allow},
		"another arch":     {arch + 1, unix.SYS_READ, 0, 0, unix.SECCOMP_RET_KILL_PROCESS, unix.SECCOMP_RET_KILL_PROCESS},
		"x32":              {arch, x32Calls + unix.SYS_SOCKET, unix.AF_VSOCK, 0, noCall, noCall},
		"the keyring":      {arch, unix.SYS_KEYCTL, 0, 0, noCall, noCall},
		"io_uring":         {arch, unix.SYS_IO_URING_SETUP, 0, 0, noCall, noCall},
		"IPv6":             {arch, unix.SYS_SOCKET, unix.AF_INET6, 0, allow, allow},
		"vsock":            {arch, unix.SYS_SOCKET, unix.AF_VSOCK, 0, noFamily, noFamily},
		"a unix socket":    {arch, unix.SYS_SOCKET, unix.AF_UNIX, 0, allow, noFamily},
		"a pair of them":   {arch, unix.SYS_SOCKETPAIR, unix.AF_UNIX, 0, allow, noFamily},
		"typing":           {arch, unix.SYS_IOCTL, 0, unix.TIOCSTI, refused, refused},
		"a window's size":  {arch, unix.SYS_IOCTL, 0, unix.TIOCGWINSZ, allow, allow},
		"exec":             {arch, unix.SYS_EXECVE, 0, 0, allow, noCall},
		"a thread":         {arch, unix.SYS_CLONE, unix.CLONE_THREAD | unix.CLONE_VM, 0, allow, allow},
		"a user namespace": {arch, unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_NEWNS, 0, allow, refused},
	} {
		data := make([]byte, 64) // this VM reads words as a network does
		for offset, word := range map[int]uint32{offsetArch: c.arch, offsetCall: c.call, offsetArg0: c.arg0, offsetArg1: c.arg1} {
			binary.BigEndian.PutUint32(data[offset:], word)
		}
		for f, want := range map[*filter]uint32{&sandboxFilter: c.sandbox, &sidecarFilter: c.sidecar} {
			vm, err := bpf.NewVM(f.program(arch))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := vm.Run(data); err != nil || uint32(got) != want {
				t.Errorf("%s: got %#x, %v; want %#x", name, got, err, want)
			}
		}
	}
}

func TestOutputIsBoundedAndKeepsItsEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var all []byte
	w := &tail{file: file}
	for i := range 200 {
		chunk := bytes.Repeat([]byte{byte(i)}, keptOutput)
		all = append(all, chunk...)
		_, _ = w.Write(chunk)
		if kept, _ := os.ReadFile(path); len(kept) > maxOutput+keptOutput || len(kept) < min(len(all), 2*keptOutput) || !bytes.HasSuffix(all, kept) {
			t.Fatalf("after %d bytes the file holds %d, or not the last ones", len(all), len(kept))
		}
	}
}
