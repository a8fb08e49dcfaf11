// Package record defines an entry of the log. No field ever holds a header
// value, a query string or a body.
package record

import (
	"time"

	"sallyport/internal/text"
)

// Kind says what a record is about.
type Kind string

// Traffic, recorded by the proxy.
const (
	Connection Kind = "connection"
	Request    Kind = "request"
	Lookup     Kind = "lookup"  // a DNS question that was refused, or that learning allowed
	Packets    Kind = "packets" // UDP and other packets that the firewall rejected
)

// Events, recorded by the launcher.
const (
	Prompt Kind = "prompt"
	Answer Kind = "answer"
	Policy Kind = "policy"
	Gap    Kind = "gap" // Count records were lost here
)

// Kinds lists every kind.
var Kinds = []Kind{Connection, Request, Lookup, Packets, Prompt, Answer, Policy, Gap}

// IsTraffic reports whether records of this kind are about what a sandbox sent.
func (k Kind) IsTraffic() bool { return k == Connection || k == Request || k == Lookup || k == Packets }

// The verdicts. An event has Allow if it loosened something.
const (
	Allow = "allow"
	Deny  = "deny"
)

// Record is one entry of the log, or a connection that is still open.
type Record struct {
	ID        int64     `json:"id,omitempty"` // grows with every stored record
	Time      time.Time `json:"time"`         // when it began
	SandboxID string    `json:"sandbox_id"`
	Kind      Kind      `json:"kind"`
	Host      string    `json:"host"`
	Port      uint16    `json:"port"`
	Verdict   string    `json:"verdict"`
	Reason    string    `json:"reason"`
	Rule      string    `json:"rule"`
	BytesUp   int64     `json:"bytes_up"`
	BytesDown int64     `json:"bytes_down"`

	Protocol   string `json:"protocol,omitempty"` // or a lookup's question type
	Address    string `json:"address,omitempty"`  // what was dialled, or refused for being private
	Method     string `json:"method,omitempty"`
	Path       string `json:"path,omitempty"`
	Status     int    `json:"status,omitempty"`
	DurationMS int64  `json:"duration_ms,omitempty"`
	// Error says how something that was allowed went wrong.
	Error  string `json:"error,omitempty"`
	Detail string `json:"detail,omitempty"` // a sentence for people
	// Flagged marks a request with a secret's placeholder where the value may not go.
	Flagged bool   `json:"flagged,omitempty"`
	Count   int64  `json:"count,omitempty"` // set when the record stands for several
	By      string `json:"by,omitempty"`    // who answered or changed the policy, and through what
	Open    bool   `json:"open,omitempty"`
}

// Refused reports whether r is traffic that did not get out.
func (r Record) Refused() bool { return r.Verdict == Deny && r.Kind.IsTraffic() }

// Bounded returns r with every field that a sandbox can influence cut to size.
func (r Record) Bounded() Record {
	for _, word := range []*string{&r.Reason, &r.Protocol, &r.Address, &r.Method, &r.Error} {
		*word = text.Clip(*word, 64)
	}
	r.Host, r.Rule, r.Path = text.Clip(r.Host, 256), text.Clip(r.Rule, 272), text.Clip(r.Path, 256)
	r.Detail = text.Clip(r.Detail, 1024)
	return r
}

// Usage is the bytes exchanged with a host since the last report. Unlike a
// record, it counts a long connection while it runs.
type Usage struct {
	Host string `json:"host"` // empty for the hosts past a report's limit
	Up   int64  `json:"up"`
	Down int64  `json:"down"`
}
