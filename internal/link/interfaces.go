package link

import (
	"fmt"
	"net"
	"slices"
)

// fallbackTunnels appear in every network namespace once their kernel module is loaded, and
// cannot be removed. They lead nowhere without another interface.
var fallbackTunnels = []string{"erspan0", "gre0", "gretap0", "ip6_vti0", "ip6gre0", "ip6tnl0", "ip_vti0", "sit0", "tunl0"}

// CheckInterfaces fails if the current namespace has an interface, up or down, other than the
// loopback, the expected ones, and fallback tunnels that are down.
func CheckInterfaces(expected ...string) error {
	all, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range all {
		unused := i.Flags&net.FlagUp == 0 && slices.Contains(fallbackTunnels, i.Name)
		if i.Flags&net.FlagLoopback == 0 && !unused && !slices.Contains(expected, i.Name) {
			return fmt.Errorf("the sandbox would have the network interface %q", i.Name)
		}
	}
	return nil
}
