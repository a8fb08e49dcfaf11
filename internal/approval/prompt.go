package approval

import (
	"time"

	"golang.org/x/net/publicsuffix"

	"sallyport/internal/allowlist"
)

// Prompt asks whether a sandbox may connect to a host and port.
type Prompt struct {
	ID       string         `json:"id"`
	Host     allowlist.Host `json:"host"`
	Port     uint16         `json:"port"`
	Protocol string         `json:"protocol"`
	Waiting  int            `json:"waiting"`  // connections held now
	Attempts int            `json:"attempts"` // connections that have asked
	Created  time.Time      `json:"created"`
	// Deadline is when the first of the held connections will be refused.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Target returns what the prompt is about.
func (p Prompt) Target() allowlist.Target { return allowlist.Target{Host: p.Host, Port: p.Port} }

// Domain returns the registrable domain of h, or h itself if it is a public suffix.
func Domain(h allowlist.Host) string {
	if domain, err := publicsuffix.EffectiveTLDPlusOne(h.String()); err == nil {
		return domain
	}
	return h.String()
}
