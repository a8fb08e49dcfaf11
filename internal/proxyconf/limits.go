package proxyconf

import "cmp"

// Limits bounds a sandbox's use of its proxy. Zero means not set: a sidecar
// then applies its default, and a standalone proxy applies no rate limit.
type Limits struct {
	Connections    int `json:"connections,omitempty"`     // open at once
	ConnectionRate int `json:"connection_rate,omitempty"` // new ones a second
	DNSRate        int `json:"dns_rate,omitempty"`        // questions a second
}

// Defaults for Limits. Every connection takes an entry in the host's connection
// tracking table for two minutes, which is what the rate protects.
const (
	DefaultConnections    = 8192
	DefaultConnectionRate = 500
	DefaultDNSRate        = 1000

	// BurstSeconds is how many seconds' worth of a rate may come at once.
	BurstSeconds = 30
)

// ForSidecar returns l with a sidecar's defaults.
func (l Limits) ForSidecar() Limits {
	return Limits{
		Connections:    cmp.Or(l.Connections, DefaultConnections),
		ConnectionRate: cmp.Or(l.ConnectionRate, DefaultConnectionRate),
		DNSRate:        cmp.Or(l.DNSRate, DefaultDNSRate),
	}
}

// ForStandalone returns l with the defaults of a proxy that runs alone.
func (l Limits) ForStandalone() Limits {
	l.Connections = cmp.Or(l.Connections, DefaultConnections)
	return l
}
