package approval

import (
	"net/netip"
	"time"

	"golang.org/x/net/publicsuffix"

	"sallyport/api"
	"sallyport/internal/allowlist"
)

// Subject is what a prompt, an answer or a refusal is about: a host and port, or with
// an Action one request to them.
type Subject struct {
	Host allowlist.Host `json:"host"`
	Port uint16         `json:"port"`
	allowlist.Action

	// literal stands in for Host in the refusal of an address, which is never asked about.
	literal netip.Addr
}

// About returns the subject that is t itself.
func About(t allowlist.Target) Subject { return Subject{Host: t.Host, Port: t.Port, literal: t.Addr} }

// Target returns the host and port.
func (s Subject) Target() allowlist.Target {
	return allowlist.Target{Host: s.Host, Addr: s.literal, Port: s.Port}
}

func (s Subject) String() string { return s.On(s.Target().String()) }

// Verdict returns what policy says about s without a person.
func (s Subject) Verdict(policy *allowlist.Policy) allowlist.Verdict {
	if v := policy.Decide(s.Target()).Verdict; v == allowlist.Deny || s.AboutHost() {
		return v
	}
	return policy.DecideRequest(s.Target(), s.Request()).Verdict
}

// Prompt asks whether a sandbox may connect to a host and port, or send them a request,
// or else it is a review.
type Prompt struct {
	ID string `json:"id"`
	Subject
	Protocol string    `json:"protocol"`
	Waiting  int       `json:"waiting"`  // connections held now
	Attempts int       `json:"attempts"` // connections that have asked
	Created  time.Time `json:"created"`
	// Deadline is when the first of the held connections will be refused.
	Deadline time.Time `json:"deadline,omitzero"`
	// Left means that none is held because the last one's program gave up on it.
	Left bool `json:"program_left,omitempty"`
	// Origin is that of the connection that has been held longest, or else of the first.
	Origin Origin `json:"origin,omitzero"`

	// Claims are added by the launcher.
	Claims Claims `json:"-"`

	// The rest is set for a review.
	Review  Review     `json:"review,omitzero"`
	Details api.Review `json:"details,omitzero"`
	// Address stands for a Subject that has no host.
	Address netip.Addr `json:"address,omitzero"`
}

// Domain returns the registrable domain of h, or h itself if it is a public suffix.
func Domain(h allowlist.Host) string {
	if domain, err := publicsuffix.EffectiveTLDPlusOne(h.String()); err == nil {
		return domain
	}
	return h.String()
}
