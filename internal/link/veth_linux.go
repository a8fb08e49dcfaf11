package link

import (
	"context"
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
	mtu              = 1500
)

// Create makes the link from inside the sandbox's network namespace, in place of
// any old one. The other end lands, down, in the namespace of the process sidecarPID.
func Create(sidecarPID int) error {
	if old, err := netlink.LinkByName(sandboxInterface); err == nil {
		// The old sidecar's namespace may be taking it away at this moment.
		if err := netlink.LinkDel(old); err != nil && !errors.Is(err, unix.ENODEV) {
			return fmt.Errorf("deleting the old link: %w", err)
		}
	}
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.MTU = sandboxInterface, mtu
	veth.PeerName, veth.PeerNamespace = sidecarInterface, netlink.NsPid(sidecarPID)
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("creating a veth pair: %w; the kernel needs the veth module", err)
	}
	if err := bringUp(veth, Sandbox); err != nil {
		return err
	}
	if err := netlink.RouteReplace(&netlink.Route{LinkIndex: veth.Index, Gw: Gateway.AsSlice()}); err != nil {
		return fmt.Errorf("setting the default route: %w", err)
	}
	return nil
}

// Await waits in the sidecar's namespace for its end of the link, and brings it up.
// The channel is closed when the link is deleted; watching for that needs no privilege.
func Await(ctx context.Context) (lost <-chan struct{}, err error) {
	updates := make(chan netlink.LinkUpdate, 16)
	if err := netlink.LinkSubscribe(updates, nil); err != nil {
		return nil, fmt.Errorf("watching for the link: %w", err)
	}
	end, err := netlink.LinkByName(sidecarInterface)
	for err != nil {
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("the link never appeared: %w", err)
		case _, ok := <-updates:
			if !ok {
				return nil, errors.New("watching for the link failed")
			}
			end, err = netlink.LinkByName(sidecarInterface)
		}
	}
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for update := range updates {
			if update.Header.Type == unix.RTM_DELLINK && int(update.Index) == end.Attrs().Index {
				return
			}
		}
	}()
	return gone, bringUp(end, Gateway)
}

func bringUp(end netlink.Link, addr netip.Addr) error {
	cidr := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(Subnet.Bits(), 32)}
	if err := netlink.AddrAdd(end, &netlink.Addr{IPNet: cidr}); err != nil {
		return fmt.Errorf("setting the link's address: %w", err)
	}
	if err := netlink.LinkSetUp(end); err != nil {
		return fmt.Errorf("raising the link: %w", err)
	}
	return nil
}
