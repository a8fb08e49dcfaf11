// Package record is the log's entry as the proxy and the launcher handle it: short names
// for the public type, and the bounds on what a sandbox can put in one.
package record

import (
	"strings"
	"time"
	"unicode/utf8"

	"sallyport/api"
	"sallyport/internal/text"
)

// Record is one entry of the log, or a connection that is still open.
type Record = api.Record

// Kind says what a record is about.
type Kind = api.RecordKind

// The proxy records the first four kinds, and the launcher the rest.
const (
	Connection = api.RecordConnection
	Request    = api.RecordRequest
	Lookup     = api.RecordLookup
	Packets    = api.RecordPackets
	Prompt     = api.RecordPrompt
	Answer     = api.RecordAnswer
	Policy     = api.RecordPolicy
	Removal    = api.RecordRemoval
	Gap        = api.RecordGap
)

// Kinds lists every kind.
var Kinds = []Kind{Connection, Request, Lookup, Packets, Prompt, Answer, Policy, Removal, Gap, Start, Command, Mount, Secret, Exit}

// The verdicts.
const (
	Allow = api.VerdictAllow
	Deny  = api.VerdictDeny
)

const maxPath = 256

// OwnAddress ends the detail of a refusal for an address that no policy opens.
const OwnAddress = "is the proxy's own"

// IsCutPath reports whether Bounded may have cut a record's path.
func IsCutPath(path string) bool {
	return len(path) > maxPath-utf8.UTFMax && strings.HasSuffix(path, "...")
}

// Bounded returns r with every field that a sandbox can influence cut to size.
func Bounded(r Record) Record {
	for _, word := range []*string{&r.Reason, &r.Protocol, &r.Address, &r.Method, &r.Error} {
		*word = text.Clip(*word, 64)
	}
	r.Host, r.Rule, r.Path = text.Clip(r.Host, 256), text.Clip(r.Rule, 272), text.Clip(r.Path, maxPath)
	r.Detail = text.Clip(r.Detail, 1024)
	return r
}

// MaxNoted is how many of one sandbox's open connections the log keeps a note of.
const MaxNoted = 10_000

// Usage is the bytes exchanged with a host since the last report. Unlike a
// record, it counts a long connection while it runs.
type Usage struct {
	Host string `json:"host"` // empty for the hosts past a report's limit
	Up   int64  `json:"up"`
	Down int64  `json:"down"`
	// Names is the bytes of the host's name that went to a DNS server or a parent proxy. No record has them.
	Names int64 `json:"names,omitempty"`
	// Time is when they were counted. The sidecar of the first release leaves it out.
	Time time.Time `json:"time,omitzero"`
}
