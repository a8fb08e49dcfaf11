// Package proxyconf holds the settings of one proxy as plain values, so that the
// proxy needs no config file reader.
package proxyconf

import (
	"cmp"
	"net/netip"
	"time"

	"sallyport/internal/allowlist"
)

// Settings are a proxy's policy, and how it reaches the outside.
type Settings struct {
	allowlist.Spec
	ApprovalTimeout time.Duration `json:"approval_timeout"`

	DNSServers []netip.AddrPort `json:"dns_servers,omitempty"`
	// UpstreamProxy is an http or https URL, which may hold credentials.
	UpstreamProxy string `json:"upstream_proxy,omitempty"`
	// UpstreamProxyExcept lists the names that are dialled directly. As in a
	// deny rule, no port means every port.
	UpstreamProxyExcept []allowlist.Rule `json:"upstream_proxy_except,omitempty"`
	// UpstreamCA holds extra roots in PEM, read from the file that the key names.
	UpstreamCA string `json:"upstream_ca,omitempty"`
	Limits     Limits `json:"limits"`

	Uploads UploadLimits `json:"uploads,omitzero"`
}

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
