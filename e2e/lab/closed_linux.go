package lab

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

	closedUser = 54321
)

// MainClosed is Main for the process runtime, whose proxy connects from wherever
// the daemon runs. The tests run as an ordinary user, in a network namespace that
// has only a loopback with the lab's servers on it, and in a pid namespace that
// takes with it whatever they leave. It needs no engine and takes no lock.
func MainClosed(m *testing.M) int {
	var err error
	if dir := os.Getenv(testsVar); dir != "" {
		opened, errOpen = closedLab(dir), nil
		return m.Run()
	} else if dir := os.Getenv(serversVar); dir != "" {
		err = closedLab(dir).serveClosed()
	} else {
		err = enterClosed()
	}
	switch exit, ran := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return 0
	case ran && exit.Stderr == nil:
	case errors.Is(err, errCannotClose) && os.Getenv("CI") != "true":
		fmt.Fprintln(os.Stderr, "SKIPPED the process runtime's tests:", err)
		return 0
	default:
		fmt.Fprintln(os.Stderr, "lab:", err)
	}
	return 1
}

var errCannotClose = errors.New("they need bubblewrap and user namespaces")

func closedLab(dir string) *Lab {
	return &Lab{dir: dir, socket: filepath.Join(dir, "no-engine.sock"), closed: true}
}

func enterClosed() error {
	trial := exec.Command("bwrap", "--version")
	trial.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET}
	if err := trial.Run(); err != nil {
		return fmt.Errorf("%w: %s", errCannotClose, err.Error())
	}
	dir, err := os.MkdirTemp("/tmp", Prefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l := closedLab(dir)
	if _, err := output("env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w", "-o", l.program("")+"/", "sallyport/cmd/..."); err != nil {
		return errors.New(err.Error()) // not an exit of the tests
	}
	self, err := os.ReadFile("/proc/self/exe") // its own directory is closed to other users
	if err = errors.Join(err, os.WriteFile(l.program("tests"), self, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS}
	if os.Getuid() == 0 {
		if err := os.Chown(dir, closedUser, closedUser); err != nil {
			return err
		}
	} else {
		become(attr, 0)
	}
	return l.rerun(serversVar, attr)
}

// become makes a user namespace in which this process's user is id.
func become(attr *syscall.SysProcAttr, id int) {
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getgid(), Size: 1}}
}

func (l *Lab) rerun(variable string, attr *syscall.SysProcAttr) error {
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	attr.Pdeathsig = syscall.SIGKILL
	// The flags that name files in go test's own directory are left out.
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile") })
	cmd := exec.Command(l.program("tests"), args...)
	cmd.Env = []string{variable + "=" + l.dir, "CI=" + os.Getenv("CI"), "PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = l.dir, os.Stdout, os.Stderr, attr
	return cmd.Run()
}

// serveClosed is the first process of the new namespaces, and root in them.
func (l *Lab) serveClosed() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if links, err := netlink.LinkList(); err != nil || os.Getpid() != 1 || slices.ContainsFunc(links, isUp) {
		return errors.Join(errors.New("these namespaces are not new"), err)
	}
	main := &net.IPNet{IP: servers.Main.AsSlice(), Mask: net.CIDRMask(servers.Subnet.Bits(), 32)}
	err = errors.Join(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		netlink.LinkSetName(lo, "eth0"), // where the servers add their addresses
		netlink.LinkSetUp(lo), netlink.AddrAdd(lo, &netlink.Addr{IPNet: main}),
	)
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- servers.Run() }()
	var ca []byte
	if poll(func() bool { ca, err = request(http.MethodGet, "/ca.pem"); return err == nil || len(failed) > 0 }); len(failed) > 0 {
		return <-failed
	}
	if err := errors.Join(err, os.WriteFile(l.caFile(), ca, 0o644)); err != nil {
		return err
	}
	attr := new(syscall.SysProcAttr)
	if groups, _ := os.ReadFile("/proc/self/setgroups"); string(groups) == "deny\n" { // root only in here
		become(attr, closedUser)
	} else {
		attr.Credential = &syscall.Credential{Uid: closedUser, Gid: closedUser}
	}
	return l.rerun(testsVar, attr)
}

func isUp(l netlink.Link) bool { return l.Attrs().Flags&net.FlagUp != 0 }
