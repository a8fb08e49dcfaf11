package servers

import "net/netip"

// Subnets are those that a lab may use, in order of preference. Both are
// reserved for documentation, so no real host should be in them.
var Subnets = []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("192.0.2.0/24")}

// The lab's addresses.
var (
	Subnet netip.Prefix
	// HostSide is the Docker host's own address in Subnet.
	HostSide netip.Addr
	// Main is the resolver, the control API, and the origin of every unregistered name.
	Main netip.Addr
	// Containers is the half of Subnet that an engine may hand out. Registered hosts get the rest.
	Containers netip.Prefix
)

func init() { Use(Subnets[0]) }

// Use moves the addresses to another of Subnets. Call it before anything has read them.
func Use(subnet netip.Prefix) {
	Subnet, Containers = subnet, netip.PrefixFrom(subnet.Addr(), subnet.Bits()+1)
	HostSide = subnet.Addr().Next()
	Main = HostSide.Next()
}
