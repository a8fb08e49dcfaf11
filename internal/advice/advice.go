// Package advice helps a person judge a prompt. It does no I/O, and decides
// nothing: a host with no warning may still be hostile.
package advice

import (
	"fmt"
	"unicode"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
)

// For returns advice on a connection to h and port, from a sandbox with the
// given allow rules. Only the first and last 1,000 rules are searched for
// look-alikes, which bounds the cost.
func For(h allowlist.Host, port uint16, allowed []allowlist.Rule) api.Advice {
	a := api.Advice{Domain: approval.Domain(h), Unicode: readable(h), Wildcard: wildcard(h, port), Warnings: []api.Warning{}}
	for _, w := range []api.Warning{
		{Kind: api.WarningLookalike, Message: lookalike(h, allowed)},
		{Kind: api.WarningRandom, Message: random(h)},
		{Kind: api.WarningPort, Message: unusualPort(port)},
		{Kind: api.WarningUploads, Message: uploads(h)},
	} {
		if w.Message != "" {
			a.Warnings = append(a.Warnings, w)
		}
	}
	return a
}

// ForReview returns the advice on a review. Its warning is for approvers that know no
// reviews, which would otherwise seem to ask about the host.
func ForReview(host string, kind api.PromptKind) api.Advice {
	warning := api.Warning{Kind: api.WarningUploads, Message: "This host is allowed already. " + reviewed[kind]}
	return api.Advice{Domain: host, Warnings: []api.Warning{warning}}
}

var reviewed = map[api.PromptKind]string{
	api.PromptUpload: "The question is whether the sandbox may send more than its upload limit.",
	api.PromptPush:   "The question is whether this git push may go to it.",
	api.PromptHosted: "The question is whether it may fetch or run something for the sandbox.",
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
