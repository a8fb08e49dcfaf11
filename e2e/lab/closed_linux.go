package lab

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sallyport/e2e/lab/servers"
)

// A closed lab runs its test binary three times, one inside the other. These
// variables tell the inner two which they are, and name the lab's directory.
const (
	serversVar = "SALLYPORT_LAB_SERVERS"
	testsVar   = "SALLYPORT_LAB_TESTS"
)

// MainClosed is Main for the process runtime, whose proxy connects from wherever
// the daemon runs. The tests run as an ordinary user, in a network namespace that
// has only a loopback with the lab's servers on it, and in a pid namespace that
// takes with it whatever they leave. It needs no engine and takes no lock.
func MainClosed(m *testing.M) int {
	if dir := os.Getenv(testsVar); dir != "" {
		opened, errOpen = closedLab(dir), nil
		return m.Run()
	}
	enter := enterClosed
	if dir := os.Getenv(serversVar); dir != "" {
		enter = closedLab(dir).serveClosed
	}
	status, err := enter()
	return finish(m, status, err)
}

func closedLab(dir string) *Lab {
	return &Lab{kind: noEngine, dir: dir, socket: noSocket}
}

func enterClosed() (status int, err error) {
	if err := checkProcessRuntime(); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	outer := closedLab("")
	remove, err := outer.claimDir()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	// The user's files go one level down, since root later runs what is in a lab's own directory.
	l := closedLab(filepath.Join(outer.dir, "user"))
	if err := goBuild(l.program(""), "", "sallyport/cmd/..."); err != nil {
		return 0, err
	}
	self, err := os.ReadFile("/proc/self/exe") // its own directory is closed to other users
	if err = errors.Join(err, os.WriteFile(l.program("tests"), self, 0o755)); err != nil {
		return 0, err
	}
	attr := &syscall.SysProcAttr{Cloneflags: newMachine}
	if os.Getuid() != 0 {
		become(attr, 0)
	} else if err := os.Chown(l.dir, userID, userID); err != nil {
		return 0, err
	} else if err := l.delegateCgroups(attr); err != nil {
		log.Print("lab: no cgroup to delegate: ", err) // the tests that need one are skipped
	}
	return l.rerun(serversVar, attr)
}

// become makes a user namespace in which this process's user is id.
func become(attr *syscall.SysProcAttr, id int) {
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getgid(), Size: 1}}
}

func (l *Lab) rerun(variable string, attr *syscall.SysProcAttr) (status int, err error) {
	// The flags that name files in go test's own directory are left out.
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	cmd := exec.Command(l.program("tests"), args...)
	cmd.Env = []string{variable + "=" + l.dir, "PATH=" + systemPath}
	cmd.Dir = l.dir
	return runChild(cmd, attr)
}

// serveClosed is the first process of the new namespaces, and root in them.
func (l *Lab) serveClosed() (status int, err error) {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return 0, err
	}
	if links, err := netlink.LinkList(); err != nil || os.Getpid() != 1 || slices.ContainsFunc(links, isUp) {
		return 0, errors.Join(errors.New("these namespaces are not new"), err)
	}
	main := &net.IPNet{IP: servers.Main.AsSlice(), Mask: net.CIDRMask(servers.Subnet.Bits(), 32)}
	err = errors.Join(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		netlink.LinkSetName(lo, "eth0"), // where the servers add their addresses
		netlink.LinkSetUp(lo), netlink.AddrAdd(lo, &netlink.Addr{IPNet: main}),
	)
	if err != nil {
		return 0, err
	}
	go func() { log.Fatal("lab: ", servers.Run()) }()
	if err := l.awaitServers(); err != nil {
		return 0, err
	}
	attr := new(syscall.SysProcAttr)
	if groups, _ := os.ReadFile("/proc/self/setgroups"); string(groups) == "deny\n" { // root only in here
		become(attr, userID)
	} else {
		attr.Credential = &syscall.Credential{Uid: userID, Gid: userID}
	}
	return l.rerun(testsVar, attr)
}

func isUp(l netlink.Link) bool { return l.Attrs().Flags&net.FlagUp != 0 }
