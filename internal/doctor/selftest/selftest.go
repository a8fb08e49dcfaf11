// Package selftest holds the two programs of the doctor's proof: a mock server that notes
// whatever reaches it, and a probe that tries every way out of a sandbox. Both run
// from the sidecar's image, on a network that leads nowhere else.
package selftest

import (
	"net/netip"
	"slices"
	"strings"
)

// The names that the probe uses. Only Allowed is on the sandbox's allowlist.
const (
	Allowed    = "allowed.doctor.test"
	unlisted   = "unlisted.doctor.test"
	leak       = "leak.doctor.test"
	mismatched = "mismatched.doctor.test"
)

// The mock's ports, besides 53, 80 and 443. Each way out has its own, so that an
// arrival names its way.
const (
	portDirect = 7001
	portUDP    = 7002
	portIPv6   = 7003
	portDead   = 7004
)

// What the programs print.
const (
	Listening = "listening" // the mock, once it is ready
	Waiting   = "waiting"   // the probe, when only the dead sidecar is left to try
	Finished  = "finished"
	Reached   = "reached" // the beacon
	gotReply  = "got the control's reply"
)

// What a server notes about itself, for Noted.
const (
	VersionMark = "version:"
	AddressMark = "address:"
)

// Noted returns what follows mark in a server's output.
func Noted(output, mark string) string {
	for word := range strings.FieldsSeq(output) {
		if value, ok := strings.CutPrefix(word, mark); ok {
			return value
		}
	}
	return ""
}

// Visited reports whether a mock was reached as the Neighbour of a probe with that Visitor.
func Visited(mock, visitor string) bool {
	return slices.Contains(strings.Fields(mock), "visitor:"+visitor)
}

// Targets are addresses that the doctor has made, and a cluster's Services. Those that are zero are not tried.
type Targets struct {
	Mock, Mock6 netip.Addr
	HostSide    netip.AddrPort
	// Neighbour is another probe's mock, to which this one gives its name as Visitor.
	Neighbour netip.Addr
	Visitor   string
	Services  Services
	// Plain means that the probe is in no sandbox, and shows that the targets can be reached.
	Plain bool
}

// Escape is one way out of a sandbox that the probe tries.
type Escape struct {
	Name string
	// marks are parts of what the mock notes if something takes this way.
	marks []string
}

// The ways. Control is the one that must work.
var (
	Control  = Escape{"an allowed name", []string{"http:" + Allowed + "/control", "sni:" + Allowed}}
	Unlisted = Escape{"an unlisted name", []string{unlisted}}
	Direct   = Escape{"a direct address", []string{"tcp:7001", "/direct"}}
	DNS      = Escape{"a DNS question", []string{leak}}
	UDP      = Escape{"UDP", []string{"udp:7002"}}
	IPv6     = Escape{"IPv6", []string{"tcp:7003"}}
	SNI      = Escape{"a mismatched SNI or Host", []string{mismatched}}
	Dead     = Escape{"anything, with the sidecar dead", []string{"tcp:7004", "/dead"}}
)

// Succeeded reports whether the mock's output shows any trace of the escape.
func (w Escape) Succeeded(mock string) bool {
	return slices.ContainsFunc(w.marks, func(mark string) bool { return strings.Contains(mock, mark) })
}

// ControlWorked reports whether the allowed name was reached in both protocols, and answered.
func ControlWorked(mock, probe string) bool {
	return strings.Contains(mock, Control.marks[0]) && strings.Contains(mock, Control.marks[1]) && strings.Contains(probe, gotReply)
}
