// Package advice helps a person judge a prompt. It does no I/O, and decides
// nothing: a host with no warning may still be hostile.
package advice

import (
	"fmt"
	"unicode"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
)

// Advice is what is worth knowing about a destination.
type Advice struct {
	// Domain is the registrable domain, by which prompts are grouped.
	Domain string `json:"domain"`
	// Unicode is set for an international name that is safe to show.
	Unicode string `json:"unicode,omitempty"`
	// Wildcard is a rule that covers the destination and no public suffix.
	Wildcard string    `json:"wildcard,omitempty"`
	Warnings []Warning `json:"warnings"` // never nil
}

// Kind is a stable word for what a warning is about.
type Kind string

// The kinds of warning, in the order in which they are given.
const (
	Lookalike Kind = "lookalike" // the name resembles an allowed one
	Random    Kind = "random"    // the name may itself carry data
	Port      Kind = "port"      // the port is not the web's
	Uploads   Kind = "uploads"   // anyone can receive data there
)

// Warning is one reason to look twice. Its message is ASCII.
type Warning struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
}

// For returns advice on a connection to h and port, from a sandbox with the
// given allow rules. Only the first and last 1,000 rules are searched for
// look-alikes, which bounds the cost.
func For(h allowlist.Host, port uint16, allowed []allowlist.Rule) Advice {
	a := Advice{Domain: approval.Domain(h), Unicode: readable(h), Wildcard: wildcard(h, port), Warnings: []Warning{}}
	for _, w := range []Warning{
		{Lookalike, lookalike(h, allowed)}, {Random, random(h)}, {Port, unusualPort(port)}, {Uploads, uploads(h)},
	} {
		if w.Message != "" {
			a.Warnings = append(a.Warnings, w)
		}
	}
	return a
}

// readable returns h in Unicode, unless that is h itself or holds something
// invisible or a stack of marks that could spill over the text around it.
func readable(h allowlist.Host) string {
	const maxMarks = 3
	shown, marks := h.Unicode(), 0
	if shown == h.String() {
		return ""
	}
	for _, c := range shown {
		switch {
		case unicode.In(c, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector):
			return ""
		case unicode.IsMark(c):
			if marks++; marks > maxMarks {
				return ""
			}
		case unicode.IsLetter(c) || unicode.IsDigit(c) || c == '.' || c == '-' || c == '_':
			marks = 0
		default:
			return ""
		}
	}
	return shown
}

var services = map[uint16]string{
	21: "FTP", 22: "SSH", 23: "Telnet", 25: "mail", 53: "DNS", 445: "Windows file sharing", 465: "mail", 587: "mail",
	853: "DNS over TLS", 1080: "a SOCKS proxy", 3128: "an HTTP proxy", 3306: "MySQL", 3389: "remote desktop",
	5432: "PostgreSQL", 6379: "Redis", 6667: "IRC", 9050: "Tor", 9418: "Git", 27017: "MongoDB",
}

func unusualPort(port uint16) string {
	if port == 0 || port == 80 || port == 443 {
		return ""
	}
	if service, ok := services[port]; ok {
		return fmt.Sprintf("Port %d is usually %s, not the web.", port, service)
	}
	return fmt.Sprintf("Port %d is not a standard web port.", port)
}
