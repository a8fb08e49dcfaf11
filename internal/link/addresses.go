// Package link builds the private link between a sandbox and its sidecar, and
// the firewall at the sidecar's end. Only its constants exist outside Linux.
package link

import "net/netip"

// Every link uses the same /30, since none can see another.
var (
	Subnet  = netip.MustParsePrefix("198.19.255.252/30")
	Gateway = netip.MustParseAddr("198.19.255.253") // the sidecar's end
	Sandbox = netip.MustParseAddr("198.19.255.254")
)

// TunDevice is what the keeper and the sidecar open to make their interfaces.
const TunDevice = "/dev/net/tun"

// Ports on the link.
const (
	ExplicitPort    = 3128  // the sidecar's forward proxy
	TransparentPort = 15001 // where the sidecar's firewall sends all other TCP
	DNSPort         = 15053 // where it sends port 53
	AgentPort       = 15002 // the agent, at the sandbox's end
)
