// Package proxyconf holds the settings of one proxy as plain values, so that the
// proxy needs no config file reader.
package proxyconf

import (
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
}
