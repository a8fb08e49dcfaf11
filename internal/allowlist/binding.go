package allowlist

import "net/netip"

// MaxBindings is how many allowed names, and how many others, keep their synthetic address.
const MaxBindings = 8192

// Binding is a name and its synthetic address.
type Binding struct {
	Host Host       `json:"host"`
	Addr netip.Addr `json:"addr"`
}
