package api

import "time"

// Measure is one of the figures of a HostTotal, by which totals are sorted and a chart is drawn.
type Measure string

// The measures. The first three include the connections that are still open.
const (
	MeasureSent        Measure = "sent"
	MeasureReceived    Measure = "received"
	MeasureConnections Measure = "connections"
	MeasureRefusals    Measure = "refusals"
)

// HostTotal sums the records of traffic to one host.
type HostTotal struct {
	Host        string `json:"host"` // empty for records that name none, such as rejected packets
	BytesUp     int64  `json:"bytes_up"`
	BytesDown   int64  `json:"bytes_down"`
	Connections int64  `json:"connections"` // allowed connections and requests
	Refusals    int64  `json:"refusals"`
	Flagged     int64  `json:"flagged"`
	// Open counts the connections that have no record yet. The figures above leave them out.
	Open          int64 `json:"open"`
	OpenBytesUp   int64 `json:"open_bytes_up"`
	OpenBytesDown int64 `json:"open_bytes_down"`
}

// LogTotals is the reply to GET /v1/log/totals.
type LogTotals struct {
	Hosts     []HostTotal `json:"hosts"`      // the largest by the measure
	HostCount int64       `json:"host_count"` // of all hosts, listed or not
	// Unnamed sums what moved no bytes and came in a flood of names, so that it was not counted
	// by host. It is zero when a host is searched for.
	Unnamed HostTotal `json:"unnamed"`
	Sum     HostTotal `json:"sum"` // of all hosts, and Unnamed
}

// LogChart is the reply to GET /v1/log/chart: one measure by host, in equal steps of time.
type LogChart struct {
	Start       time.Time `json:"start"`
	StepSeconds int64     `json:"step_seconds"`
	Steps       int       `json:"steps"`
	// AsMoved says that bytes count when they moved. Otherwise all counts when its connection began.
	AsMoved bool          `json:"as_moved"`
	Series  []ChartSeries `json:"series"` // the largest hosts, then the host "" for all others
}

// ChartSeries has one host's value for each step.
type ChartSeries struct {
	Host   string  `json:"host"`
	Values []int64 `json:"values"`
}

// LoggedSandboxes is the reply to GET /v1/log/sandboxes.
type LoggedSandboxes struct {
	IDs  []string `json:"ids"`  // in order, up to MaxRecords
	More bool     `json:"more"` // a longer prefix finds the others
}
