//go:build linux

package main

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sallyport/e2e/lab/servers"
)

const device = "eth0"

// checkNamespaces keeps a run by hand from changing the real machine.
func checkNamespaces() error {
	links, err := net.Interfaces()
	if err != nil || os.Getpid() != 1 || slices.ContainsFunc(links, func(l net.Interface) bool { return l.Flags&net.FlagUp != 0 }) {
		return errors.Join(errors.New("these namespaces are not new"), err)
	}
	return nil
}

// connect starts the servers in a further network namespace, which has no route
// out, and makes it this one's default gateway.
func connect(dir string) (*os.Process, error) {
	cmd := exec.Command(filepath.Join(dir, "bin", "servers"), servers.Subnet.String())
	cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir}, os.Stderr
	started := make(chan error)
	go func() { started <- startInternet(cmd) }()
	if err := <-started; err != nil {
		return nil, err
	}
	if err := raise(servers.HostSide); err != nil {
		return nil, err
	}
	return cmd.Process, netlink.RouteAdd(&netlink.Route{Gw: servers.Main.AsSlice()})
}

// startInternet moves its thread to the new namespace for good, so it needs a goroutine of its own.
func startInternet(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = device, device, netlink.NsPid(1)
	if err := netlink.LinkAdd(veth); err != nil {
		return err
	}
	if err := raise(servers.Main); err != nil {
		return err
	}
	return cmd.Start()
}

// raise brings up the loopback and the link of the thread's namespace.
func raise(addr netip.Addr) error {
	lo, errLo := netlink.LinkByName("lo")
	link, err := netlink.LinkByName(device)
	if err = errors.Join(errLo, err); err != nil {
		return err
	}
	own := &netlink.Addr{IPNet: &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(servers.Subnet.Bits(), addr.BitLen())}}
	return errors.Join(netlink.LinkSetUp(lo), netlink.AddrAdd(link, own), netlink.LinkSetUp(link))
}
