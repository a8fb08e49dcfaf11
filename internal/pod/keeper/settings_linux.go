package keeper

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// settings are what an interface loses when it is moved. It keeps its name, MTU and hardware address.
type settings struct {
	index      int
	addrs      []netlink.Addr
	routes     []netlink.Route
	neighbours []netlink.Neigh
}

// readSettings fails on what restore would not bring back.
func readSettings(device netlink.Link) (s settings, err error) {
	s.index = device.Attrs().Index
	var errs [4]error
	var rules []netlink.Rule
	s.addrs, errs[0] = netlink.AddrList(device, netlink.FAMILY_ALL)
	s.routes, errs[1] = netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	s.neighbours, errs[2] = netlink.NeighList(s.index, netlink.FAMILY_ALL)
	rules, errs[3] = netlink.RuleList(netlink.FAMILY_ALL)
	if err := errors.Join(errs[:]...); err != nil {
		return s, err
	}
	for _, r := range rules {
		if table, builtIn := builtInRules[r.Priority]; !builtIn || r.Table != table {
			return s, fmt.Errorf("it has a routing rule, of priority %d", r.Priority)
		}
	}
	s.routes = slices.DeleteFunc(s.routes, func(r netlink.Route) bool { return r.Table == unix.RT_TABLE_LOCAL }) // they follow from the addresses
	for _, r := range s.routes {
		if len(r.MultiPath) > 0 || r.Encap != nil {
			return s, fmt.Errorf("its route to %s has several paths or a tunnel", r.Dst)
		}
	}
	s.neighbours = slices.DeleteFunc(s.neighbours, func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 })
	return s, nil
}

// builtInRules are the tables of the kernel's own routing rules, by priority.
var builtInRules = map[int]int{0: unix.RT_TABLE_LOCAL, 32766: unix.RT_TABLE_MAIN, 32767: unix.RT_TABLE_DEFAULT}

// restore gives s to the interface, which has arrived in the current namespace.
func (s settings) restore() error {
	device, err := netlink.LinkByName(uplinkName)
	if err != nil {
		return err
	}
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}
	if err := errors.Join(netlink.LinkSetUp(loopback), netlink.LinkSetUp(device)); err != nil {
		return err
	}
	for _, a := range s.addrs {
		// An address brings no route with it, since a plugin may have deleted that one, as ptp does.
		a = netlink.Addr{IPNet: a.IPNet, Peer: a.Peer, Broadcast: a.Broadcast, Scope: a.Scope, Flags: unix.IFA_F_NOPREFIXROUTE | unix.IFA_F_NODAD}
		if a.Broadcast == nil {
			a.Broadcast = net.IPv4zero // or the library would make one up
		}
		if err := netlink.AddrReplace(device, &a); err != nil {
			return fmt.Errorf("the address %s: %w", a.IPNet, err)
		}
	}
	for _, r := range gatewaysLast(s.routes) {
		if r.LinkIndex == s.index {
			r.LinkIndex = device.Attrs().Index
		}
		r.Flags &= unix.RTNH_F_ONLINK // the others are the kernel's to set
		// The kernel may have made the same route for its link-local address.
		if err := netlink.RouteAppend(&r); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("the route to %s: %w", r.Dst, err)
		}
	}
	for _, n := range s.neighbours {
		n.LinkIndex = device.Attrs().Index
		if err := netlink.NeighSet(&n); err != nil {
			return fmt.Errorf("the neighbour %s: %w", n.IP, err)
		}
	}
	return nil
}

// gatewaysLast orders routes so that each gateway can be reached by the time that it is named.
func gatewaysLast(routes []netlink.Route) []netlink.Route {
	var direct, indirect []netlink.Route
	for _, r := range routes {
		if r.Gw == nil && r.Via == nil {
			direct = append(direct, r)
		} else {
			indirect = append(indirect, r)
		}
	}
	return append(direct, indirect...)
}
