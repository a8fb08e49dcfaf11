package confine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Apply leaves every thread as an ordinary user with no capability, no way to
// gain one, and f in force. Children inherit all of it.
func Apply(f Filter) error {
	if os.Geteuid() == 0 {
		if err := errors.Join(syscall.Setgroups(nil), syscall.Setresgid(Nobody, Nobody, Nobody), syscall.Setresuid(Nobody, Nobody, Nobody)); err != nil {
			return fmt.Errorf("cannot become user %d: %w; start the launcher as an ordinary user", Nobody, err)
		}
	}
	header, none := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(none)), 0); errno != 0 {
		return fmt.Errorf("dropping capabilities: %w", errno)
	}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0); errno != 0 {
		return fmt.Errorf("setting no_new_privs: %w", errno)
	}
	// A core file would hold the sidecar's secrets.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	if err := f.install(); err != nil {
		return fmt.Errorf("installing the seccomp filter: %w", err)
	}
	return nil
}

// LowerLimit lowers a resource limit, unless it is lower already.
func LowerLimit(resource int, to uint64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(resource, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(resource, &syscall.Rlimit{Cur: min(limit.Cur, to), Max: min(limit.Max, to)})
}

// Filter is a seccomp filter that allows whatever it does not name.
type Filter struct {
	denied   []uint32 // system calls
	families []uint32 // the only kinds of socket
	// noUserNamespaces is for a process that does not run under bubblewrap.
	noUserNamespaces bool
}

// deniedCalls reach what no namespace separates, such as the user's keyring, or a part
// of the kernel that is often exploited.
var deniedCalls = []uint32{
	unix.SYS_ADD_KEY, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY, unix.SYS_SYSLOG,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
}

var (
	// Sandbox is for a process in the sandbox's network namespace. Other families, such as vsock, lead out of that.
	Sandbox = Filter{denied: deniedCalls, families: []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}}
	// Sidecar has no unix sockets, which would reach the host's abstract ones, or a pod's keeper.
	Sidecar = Filter{
		denied:           slices.Concat(deniedCalls, []uint32{unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_PTRACE, unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_CLONE3}),
		families:         []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK},
		noUserNamespaces: true,
	}
)

// architectures are little-endian, and have no socketcall to get round the families with.
var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// Offsets in the kernel's struct seccomp_data.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArg0 = 16
	offsetArg1 = 24

	x32Calls = 0x40000000 // and above
)

func (f Filter) program(arch uint32) []bpf.Instruction {
	load := func(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
	fail := func(errno unix.Errno) bpf.Instruction {
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	when := func(test bpf.JumpTest, value uint32, then ...bpf.Instruction) []bpf.Instruction {
		return append([]bpf.Instruction{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(then))}}, then...)
	}
	one := func(i bpf.Instruction) []bpf.Instruction { return []bpf.Instruction{i} }

	p := slices.Concat(
		one(load(offsetArch)), when(bpf.JumpNotEqual, arch, bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}),
		one(load(offsetCall)), when(bpf.JumpGreaterOrEqual, x32Calls, fail(unix.ENOSYS)),
	)
	for _, call := range f.denied {
		p = append(p, when(bpf.JumpEqual, call, fail(unix.ENOSYS))...) // which makes programs fall back
	}
	socket := one(load(offsetArg0))
	for _, family := range f.families {
		socket = append(socket, when(bpf.JumpEqual, family, allow)...)
	}
	socket = append(socket, fail(unix.EAFNOSUPPORT))
	ioctl := slices.Concat(one(load(offsetArg1)),
		when(bpf.JumpEqual, unix.TIOCSTI, fail(unix.EPERM)), when(bpf.JumpEqual, unix.TIOCLINUX, fail(unix.EPERM)), one(allow))
	p = slices.Concat(p,
		when(bpf.JumpEqual, unix.SYS_SOCKET, socket...), when(bpf.JumpEqual, unix.SYS_SOCKETPAIR, socket...),
		when(bpf.JumpEqual, unix.SYS_IOCTL, ioctl...),
	)
	if f.noUserNamespaces {
		clone := slices.Concat(one(load(offsetArg0)), when(bpf.JumpBitsSet, unix.CLONE_NEWUSER, fail(unix.EPERM)), one(allow))
		p = append(p, when(bpf.JumpEqual, unix.SYS_CLONE, clone...)...)
	}
	return append(p, allow)
}

func (f Filter) install() error {
	arch, ok := architectures[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there is none for %s; use the docker runtime", runtime.GOARCH)
	}
	raw, err := bpf.Assemble(f.program(arch))
	if err != nil {
		return err
	}
	code := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		code[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	const everyThread = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, everyThread, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return nil
}
