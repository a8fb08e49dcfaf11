package api

import "time"

// MaxRecords is the most records that one request for the log returns.
const MaxRecords = 1000

// RecordKind says what a record is about.
type RecordKind string

// The kinds of record. The first four are traffic, and the rest are the launcher's own.
const (
	RecordConnection RecordKind = "connection"
	RecordRequest    RecordKind = "request"
	RecordLookup     RecordKind = "lookup"  // a DNS question that was refused, or that learning allowed
	RecordPackets    RecordKind = "packets" // UDP and other packets that the firewall rejected
	RecordPrompt     RecordKind = "prompt"
	RecordAnswer     RecordKind = "answer"
	RecordPolicy     RecordKind = "policy"
	RecordRemoval    RecordKind = "removal" // the sandbox was deleted; Reason and By say why and who decided, and Path is its config file
	// RecordGap says that records may be missing from Time until DurationMS later.
	// Count is how many are known to be.
	RecordGap RecordKind = "gap"
)

// The kinds that tell of a sandbox's life. The log's routes return them only if they are asked
// for, by kind or with life=true, and the websocket never sends them. Each has VerdictAllow.
const (
	RecordStart   RecordKind = "start"   // Reason is "created", "assigned" or "restarted"
	RecordCommand RecordKind = "command" // Reason is "main" or "exec", and Detail the command, with credentials masked
	RecordMount   RecordKind = "mount"   // Reason is an AccessKind, Rule its source, and Path its place in the sandbox
	RecordSecret  RecordKind = "secret"  // Rule is its variable, and Detail its hosts
	RecordExit    RecordKind = "exit"    // Reason is "exited", "out_of_memory" or a Sandbox.ExitCause
)

// IsTraffic reports whether records of this kind are about what a sandbox sent.
func (k RecordKind) IsTraffic() bool {
	return k == RecordConnection || k == RecordRequest || k == RecordLookup || k == RecordPackets
}

// The verdicts of a record. An answer or a change of policy has VerdictAllow if it loosened
// something. A removal has VerdictAllow, and a gap VerdictDeny.
const (
	VerdictAllow = "allow"
	VerdictDeny  = "deny"
)

// Record is one entry of the log, or a connection that is still open. No field ever holds
// a header's value, a query string or a body.
type Record struct {
	ID        int64      `json:"id,omitempty"` // grows with every stored record
	Time      time.Time  `json:"time"`         // when it began
	SandboxID string     `json:"sandbox_id"`
	Kind      RecordKind `json:"kind"`
	Host      string     `json:"host"`
	Port      uint16     `json:"port"`
	Verdict   string     `json:"verdict"`
	Reason    string     `json:"reason"` // a stable word, such as "not_listed"
	Rule      string     `json:"rule"`   // the rule or grant that decided, if one did
	BytesUp   int64      `json:"bytes_up"`
	BytesDown int64      `json:"bytes_down"`

	Protocol   string `json:"protocol,omitempty"` // for a lookup, the question's type
	Address    string `json:"address,omitempty"`  // what was dialled, or refused for being private
	Method     string `json:"method,omitempty"`
	Path       string `json:"path,omitempty"`
	Status     int    `json:"status,omitempty"` // of the HTTP reply
	DurationMS int64  `json:"duration_ms,omitempty"`
	// Error says how something that was allowed went wrong.
	Error  string `json:"error,omitempty"`
	Detail string `json:"detail,omitempty"` // a sentence for a person
	// Flagged marks a request with a secret's placeholder where the value may not go.
	Flagged bool   `json:"flagged,omitempty"`
	Count   int64  `json:"count,omitempty"` // set when the record stands for several
	By      string `json:"by,omitempty"`    // who answered or changed the policy, and through what
	Open    bool   `json:"open,omitempty"`  // the connection has not ended

	ExitCode *int `json:"exit_code,omitempty"` // of an exit
}

// Refused reports whether r is traffic that did not get out.
func (r Record) Refused() bool { return r.Verdict == VerdictDeny && r.Kind.IsTraffic() }

// End returns when what r is about ended.
func (r Record) End() time.Time { return r.Time.Add(time.Duration(r.DurationMS) * time.Millisecond) }

// RecordList is the reply to GET /v1/log and GET /v1/sandboxes/{id}/log.
type RecordList struct {
	Records []Record `json:"records"`
	// NextAfter is the "after" with which the same request goes on from here, without
	// a second look at the records that it did not select.
	NextAfter int64 `json:"next_after,omitempty"`
	// UnstoredGaps are the gaps that have no id yet, because the log cannot be written.
	// They come only in reply to kind=gap.
	UnstoredGaps []Record `json:"unstored_gaps,omitempty"`
	// Incomplete, from a sandbox's own log, means that its latest records could not be fetched or stored.
	Incomplete bool `json:"incomplete,omitempty"`
}

// ConnectionList has a sandbox's long-running connections, which are listed in the log only once they have ended.
type ConnectionList struct {
	SandboxID   string   `json:"sandbox_id"`
	Connections []Record `json:"connections"`
}

// Traffic is the reply to GET /v1/traffic: bytes by host, in equal steps of time.
type Traffic struct {
	Start       time.Time       `json:"start"`
	StepSeconds int64           `json:"step_seconds"`
	Series      []TrafficSeries `json:"series"` // the busiest hosts, then the host "" for all others
}

// TrafficSeries has the bytes that were sent to and received from one host in each step.
type TrafficSeries struct {
	Host string  `json:"host"`
	Up   []int64 `json:"up"`
	Down []int64 `json:"down"`
}
