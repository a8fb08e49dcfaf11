package runtime

import (
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// Instance is what a runtime knows of a sandbox by itself. It holds even if the home's
// database is lost or out of date.
type Instance struct {
	// These are as they were at its creation, and empty if the runtime did not keep them.
	ID, Image string
	Home      string // the path of the home that made it
	Created   time.Time

	Running bool // its processes exist, even if paused
	Paused  bool
	// Missing means that the sandbox itself is gone, and only some of its parts are left.
	Missing bool
	// Unused means for certain that nobody has files in it: it was made with Plan.Unused and
	// never marked used, or no part that is left can hold any.
	Unused bool

	// Ready means that its parts were made ahead, and are the runtime's until a Create takes them.
	Ready bool

	Linked   bool // it has a sidecar
	Detached bool // that sidecar has lost its uplink
	// OldResolvers means that the machine's DNS servers have changed since that sidecar took them over.
	OldResolvers bool
}

// Resolvers names the machine's DNS servers at one moment. It is empty if there are none.
type Resolvers string

// HostResolvers returns the servers that a sidecar would take over now.
func HostResolvers() Resolvers {
	conf, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil {
		return ""
	}
	slices.Sort(conf.Servers)
	return Resolvers(strings.Join(conf.Servers, " "))
}

// Replace reports whether r should take the place of old. A machine that is between two
// networks has nothing better to offer.
func (r Resolvers) Replace(old Resolvers) bool { return r != "" && r != old }
