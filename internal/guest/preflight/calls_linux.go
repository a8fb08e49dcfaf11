package preflight

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// numbers has the calls that the filter looks at, for each kind of program. A 64-bit kernel
// also runs 32-bit ones.
var numbers = map[uint32]struct{ clone, unshare, socket, keyctl, addKey, requestKey, syslog uint32 }{
	unix.AUDIT_ARCH_X86_64:  {56, 272, 41, 250, 248, 249, 103},
	unix.AUDIT_ARCH_I386:    {120, 310, 359, 288, 286, 287, 103},
	unix.AUDIT_ARCH_ARM:     {120, 337, 281, 311, 309, 310, 103},
	unix.AUDIT_ARCH_AARCH64: {220, 97, 198, 219, 217, 218, 116},
}

const (
	allow   = unix.SECCOMP_RET_ALLOW
	deny    = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS) // on which programs use an older call
	x32Bit  = 0x40000000                                   // marks x32's calls, which have amd64's numbers
)

// filter refuses three things that Podman's default profile and gVisor allow, and Docker's profile does not.
// A user namespace gives capabilities, and with them ways around the set-uid guard. Keyrings
// belong to no namespace, and vsock leads out of the network's. On the host's kernel it also refuses that kernel's log.
//
// io_uring and socketcall make sockets whose family no filter sees, and some engines allow them. Only
// a pod does without socketcall, which most 32-bit x86 programs need for any socket.
func filter(hostKernel, inPod bool) []bpf.Instruction {
	type code = []bpf.Instruction
	const numberAt, archAt, firstArgAt = 0, 4, 16 // in struct seccomp_data
	load := func(offset uint32) code { return code{bpf.LoadAbsolute{Off: offset, Size: 4}} }
	ret := func(verdict uint32) code { return code{bpf.RetConstant{Val: verdict}} }
	when := func(test bpf.JumpTest, value uint32, then code) code {
		return append(code{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(then))}}, then...)
	}
	on := func(number uint32, then code) code { return when(bpf.JumpEqual, number, then) }
	denyIfFirstArg := func(test bpf.JumpTest, value uint32) code {
		return slices.Concat(load(firstArgAt), when(test, value, ret(deny)), ret(allow))
	}

	kernelLog := ret(allow)
	if hostKernel {
		kernelLog = ret(deny)
	}

	const socketcall, makeSocket = 102, 1
	only := map[uint32]code{}
	if inPod {
		only[unix.AUDIT_ARCH_I386] = on(socketcall, denyIfFirstArg(bpf.JumpEqual, makeSocket))
	}

	var program code
	for _, arch := range slices.Sorted(maps.Keys(numbers)) {
		n, newUser := numbers[arch], denyIfFirstArg(bpf.JumpBitsSet, unix.CLONE_NEWUSER)
		program = slices.Concat(program, load(archAt), on(arch, slices.Concat(
			load(numberAt), code{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: ^uint32(x32Bit)}},
			on(n.clone, newUser), on(n.unshare, newUser),
			on(unix.SYS_CLONE3, ret(missing)), // it has one number everywhere, and its flags where no filter sees them
			on(n.socket, denyIfFirstArg(bpf.JumpEqual, unix.AF_VSOCK)),
			on(unix.SYS_IO_URING_SETUP, ret(missing)), // it too has one number
			only[arch],
			on(n.keyctl, ret(deny)), on(n.addKey, ret(deny)), on(n.requestKey, ret(deny)),
			on(n.syslog, kernelLog),
			ret(allow),
		)))
	}
	return append(program, ret(unix.SECCOMP_RET_KILL_PROCESS)...)
}

// restrictCalls puts every thread of the agent under the filter, and so all that it starts.
// The engine has set no_new_privs.
func restrictCalls(hostKernel, inPod bool) error {
	if !slices.Contains([]string{"amd64", "386", "arm64", "arm"}, runtime.GOARCH) { // those in numbers
		return fmt.Errorf("there is none for %s", runtime.GOARCH)
	}
	raw, err := bpf.Assemble(filter(hostKernel, inPod))
	if err != nil {
		return err
	}
	code := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		code[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	const everyThread = unix.SECCOMP_FILTER_FLAG_TSYNC
	if thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, everyThread, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	} else if thread != 0 {
		return fmt.Errorf("the thread %d has a filter of its own", thread)
	}
	return nil
}
