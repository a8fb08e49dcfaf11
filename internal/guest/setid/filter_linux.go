package setid

import (
	"maps"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	idBits   = unix.S_ISUID | unix.S_ISGID
	creating = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	x32Bit   = 0x40000000 // marks x32's calls, which have amd64's numbers
)

// call describes a system call that takes a mode: the places of its arguments, counted from 1.
type call struct {
	action                action
	fd, path, flags, mode int
}

type action int

const (
	refuse action = iota
	change
	create
	search
)

// mkdir needs no entry, since the kernel drops the bits there.
var (
	chmod    = call{action: change, path: 1, mode: 2}
	fchmod   = call{action: change, fd: 1, mode: 2}
	fchmodat = call{action: change, fd: 1, path: 2, mode: 3}
	creat    = call{action: create, path: 1, mode: 2}
	open     = call{action: create, path: 1, flags: 2, mode: 3}
	openat   = call{action: create, fd: 1, path: 2, flags: 3, mode: 4}
	openat2  = call{action: search, fd: 1, path: 2}
	mknod    = call{mode: 2}
	mknodat  = call{mode: 3}
)

// calls has them by number, for each kind of program. A 64-bit kernel also runs 32-bit ones.
var calls = map[uint32]map[uint32]call{
	unix.AUDIT_ARCH_X86_64:  {90: chmod, 91: fchmod, 268: fchmodat, 85: creat, 2: open, 257: openat, 133: mknod, 259: mknodat},
	unix.AUDIT_ARCH_I386:    {15: chmod, 94: fchmod, 306: fchmodat, 8: creat, 5: open, 295: openat, 14: mknod, 297: mknodat},
	unix.AUDIT_ARCH_ARM:     {15: chmod, 94: fchmod, 333: fchmodat, 8: creat, 5: open, 322: openat, 14: mknod, 324: mknodat},
	unix.AUDIT_ARCH_AARCH64: {52: fchmod, 53: fchmodat, 56: openat, 33: mknodat},
}

const (
	allow   = unix.SECCOMP_RET_ALLOW
	notify  = unix.SECCOMP_RET_USER_NOTIF
	trace   = unix.SECCOMP_RET_TRACE
	deny    = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS) // on which programs use an older call
)

type code = []bpf.Instruction

const numberAt, archAt, argsAt = 0, 4, 16 // in struct seccomp_data

func load(offset int) code    { return code{bpf.LoadAbsolute{Off: uint32(offset), Size: 4}} }
func loadArg(place int) code  { return load(argsAt + 8*(place-1)) }
func ret(verdict uint32) code { return code{bpf.RetConstant{Val: verdict}} }

func when(test bpf.JumpTest, value uint32, then code) code {
	return append(code{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(then))}}, then...)
}

func ifArgHas(place int, bits uint32, then code) code {
	return slices.Concat(loadArg(place), when(bpf.JumpBitsSet, bits, then), ret(allow))
}

// filter returns the program of a Guard.
func filter() code {
	return program(notify, when(bpf.JumpEqual, unix.SYS_OPENAT2, ret(notify)))
}

// tracerFilter returns the program of a Tracer. An overlay would copy a set-uid file with its mode, so there
// are no mounts. gVisor does not judge a call again that a tracer has changed, so the agent must be the only one.
func tracerFilter() code {
	return program(trace, slices.Concat(
		when(bpf.JumpEqual, unix.SYS_OPENAT2, ret(missing)),
		when(bpf.JumpEqual, unix.SYS_MOUNT, ret(deny)),
		when(bpf.JumpEqual, unix.SYS_FSOPEN, ret(missing)),
		when(bpf.JumpEqual, unix.SYS_PTRACE, slices.Concat(loadArg(1),
			when(bpf.JumpEqual, unix.PTRACE_TRACEME, ret(allow)), // these two start a process, and change no call
			when(bpf.JumpEqual, unix.PTRACE_DETACH, ret(allow)),
			ret(deny)))))
}

// program gives the verdict stop to the calls that ask for the bits. first sees each call's number before that.
func program(stop uint32, first code) (all code) {
	for _, arch := range slices.Sorted(maps.Keys(calls)) {
		// These two and openat2 have one number everywhere. It and io_uring keep the mode where no filter sees it.
		body := slices.Concat(load(numberAt), code{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: ^uint32(x32Bit)}}, first,
			when(bpf.JumpEqual, unix.SYS_IO_URING_SETUP, ret(missing)),
			when(bpf.JumpEqual, unix.SYS_FCHMODAT2, ifArgHas(fchmodat.mode, idBits, ret(missing))))
		for _, number := range slices.Sorted(maps.Keys(calls[arch])) {
			c, verdict := calls[arch][number], stop
			if c.action == refuse {
				verdict = deny
			}
			check := ifArgHas(c.mode, idBits, ret(verdict))
			if c.flags != 0 {
				check = ifArgHas(c.flags, creating, check)
			}
			body = append(body, when(bpf.JumpEqual, number, check)...)
		}
		all = slices.Concat(all, load(archAt), when(bpf.JumpEqual, arch, append(body, ret(allow)...)))
	}
	return append(all, ret(unix.SECCOMP_RET_KILL_PROCESS)...)
}
