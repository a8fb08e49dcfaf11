package link

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	sandboxInterface = "eth0"
	sidecarInterface = "sandbox0"
)

// end is one of the link's two TAP interfaces. Each lies wholly in one namespace, so
// neither tells the sandbox of another, or lets it make an interface there.
type end struct {
	name string
	addr netip.Addr
	// mac is fixed, so that the sandbox's view of its gateway holds for every sidecar.
	mac net.HardwareAddr
	// queue is how many frames may wait to be read.
	queue int
}

var (
	sandboxEnd = end{sandboxInterface, Sandbox, net.HardwareAddr{2, 0, 0, 0, 0, 2}, 2048}
	// A sidecar that dies leaves a reset in its queue for every connection.
	sidecarEnd = end{sidecarInterface, Gateway, net.HardwareAddr{2, 0, 0, 0, 0, 1}, 16384}
)

// TAP is the descriptor of an interface. It is not an os.File, since Go's poller would wake
// a process for every frame, even one that only holds it.
type TAP int

// OpenSandboxEnd makes the sandbox's interface in the current namespace, or takes over the one
// that an earlier keeper made. It outlasts its descriptors, because gVisor would not notice a new one.
func OpenSandboxEnd() (TAP, error) {
	if old, err := netlink.LinkByName(sandboxInterface); err == nil {
		if _, isTAP := old.(*netlink.Tuntap); isTAP {
			return sandboxEnd.open()
		}
		// The first release used a veth, which its sidecar's namespace may be taking away at this moment.
		if err := netlink.LinkDel(old); err != nil && !errors.Is(err, unix.ENODEV) {
			return 0, fmt.Errorf("deleting the old link: %w", err)
		}
	}
	tap, index, err := sandboxEnd.create(sidecarEnd)
	if err != nil {
		return 0, err
	}
	if err := netlink.RouteReplace(&netlink.Route{LinkIndex: index, Gw: Gateway.AsSlice()}); err != nil {
		return 0, fmt.Errorf("setting the default route: %w", err)
	}
	return tap, unix.IoctlSetInt(int(tap), unix.TUNSETPERSIST, 1)
}

// OpenSidecarEnd makes the sidecar's interface in the current namespace.
func OpenSidecarEnd() (TAP, error) {
	tap, _, err := sidecarEnd.create(sandboxEnd)
	return tap, err
}

// open gives each frame a virtio header, with which the kernel passes 64 KiB of TCP at a
// time, and computes no checksums.
func (e end) open() (TAP, error) {
	fd, err := unix.Open(TunDevice, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, fmt.Errorf("opening %s: %w; the engine's kernel needs the tun module, and its user must be able to open that file", TunDevice, err)
	}
	request, err := unix.NewIfreq(e.name)
	if err == nil {
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
		err = cmp.Or(
			unix.IoctlIfreq(fd, unix.TUNSETIFF, request),
			unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4|unix.TUN_F_TSO_ECN),
		)
	}
	if err != nil {
		return 0, fmt.Errorf("making the interface %s: %w", e.name, err)
	}
	return TAP(fd), nil
}

func (e end) create(peer end) (tap TAP, index int, err error) {
	if tap, err = e.open(); err != nil {
		return 0, 0, err
	}
	device, err := netlink.LinkByName(e.name)
	if err == nil {
		const noAddress = 1
		_ = netlink.LinkSetIP6AddrGenMode(device, noAddress) // the kernel may have no IPv6
		index = device.Attrs().Index
		err = cmp.Or(
			netlink.LinkSetHardwareAddr(device, e.mac),
			netlink.LinkSetTxQLen(device, e.queue),
			netlink.AddrAdd(device, &netlink.Addr{IPNet: &net.IPNet{IP: e.addr.AsSlice(), Mask: net.CIDRMask(Subnet.Bits(), 32)}}),
			netlink.LinkSetUp(device),
			netlink.NeighSet(&netlink.Neigh{LinkIndex: index, IP: peer.addr.AsSlice(), HardwareAddr: peer.mac, State: netlink.NUD_PERMANENT}),
		)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("setting up the interface %s: %w", e.name, err)
	}
	return tap, index, nil
}
