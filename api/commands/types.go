// Package commands has the requests, results and errors of running commands in a sandbox.
//
// A command's output is passed on as it is, except that bytes which are not UTF-8 become
// U+FFFD unless the command has the encoding Base64. Escape it before it reaches a terminal.
package commands

import (
	"encoding/base64"
	"time"
)

// Defaults and limits.
const (
	DefaultExecYield  = 10 * time.Second
	DefaultWriteYield = 250 * time.Millisecond
	MaxYield          = 10 * time.Minute
	DefaultTimeout    = 10 * time.Minute // unless the sandbox has its own
	MaxTimeout        = 30 * 24 * time.Hour

	MaxRequest   = 32 << 20 // bytes of JSON
	MaxInput     = 8 << 20  // bytes of Input that can wait for a process to read them
	MaxUnread    = 1 << 20  // bytes of each stream that a process keeps, unless it has MaxOutputBytes
	MaxOutput    = 16 << 20 // the largest MaxOutputBytes
	MaxProcesses = 64       // running, or ended with their result unread
	MaxScopes    = 32
	// Heartbeat is the longest that a stream goes without an event.
	Heartbeat = 30 * time.Second

	// A process whose id the caller chose stays readable for Retention after its end, if it
	// is among the latest MaxRetained.
	Retention   = 10 * time.Minute
	MaxRetained = 1024
	// ResumeWindow is how long such a process waits for a broken stream to be resumed, before
	// it runs on and drops output.
	ResumeWindow = 2 * time.Minute
)

// Encoding says how the strings of a process's input and output stand for its bytes.
// The zero value is text.
type Encoding string

// Base64 is standard base64 with padding. Each string is encoded by itself.
const Base64 Encoding = "base64"

// Encode returns the string that stands for data.
func (e Encoding) Encode(data []byte) string {
	if e == Base64 {
		return base64.StdEncoding.EncodeToString(data)
	}
	return string(data)
}

// Decode returns the bytes that s stands for.
func (e Encoding) Decode(s string) ([]byte, error) {
	if e == Base64 {
		return base64.StdEncoding.DecodeString(s)
	}
	return []byte(s), nil
}

// Offsets is a place in a process's output: the number of bytes of each stream before it.
type Offsets struct {
	StdoutOffset int64 `json:"stdout_offset,omitempty"`
	StderrOffset int64 `json:"stderr_offset,omitempty"`
}

// CtrlC interrupts a process even without a terminal, if it is the whole Input of a WriteRequest.
// With Base64 it is a byte like any other.
const CtrlC = "\x03"

// ExecRequest starts a command.
type ExecRequest struct {
	// Command is run by a shell. Args is a program and its arguments, run without one. Give either.
	Command string   `json:"command"`
	Args    []string `json:"args,omitempty"`
	// ProcessID is an id of the caller's choice: up to 64 letters, digits, '_' and '-'. The request
	// can then be repeated, which starts nothing and gives the output from its first byte. The command
	// outlives a caller that leaves, and its result can be read again.
	ProcessID string `json:"process_id,omitempty"`
	// Encoding is that of Input, and of all later input and output.
	Encoding Encoding `json:"encoding,omitempty"`
	// MaxOutputBytes is how much of each stream is kept unread, and so the most that a result has.
	// Zero is MaxUnread. It does not limit what a stream delivers.
	MaxOutputBytes int64 `json:"max_output_bytes,omitempty"`

	Dir   string            `json:"dir,omitempty"`   // absolute, or relative to the default
	Shell string            `json:"shell,omitempty"` // default: bash, or else sh
	Login bool              `json:"login,omitempty"`
	User  string            `json:"user,omitempty"` // Docker's user[:group] forms
	Env   map[string]string `json:"env,omitempty"`  // added to the sandbox's
	// Scope names a shell that keeps its directory, variables and functions, and runs one
	// command at a time. All its output is stdout. It takes no Args, Encoding, Env, Shell, Login or Terminal.
	Scope string `json:"scope,omitempty"`
	// Terminal runs the command in a terminal, where all output counts as stdout.
	Terminal bool   `json:"terminal,omitempty"`
	Rows     uint16 `json:"rows,omitempty"` // default 24
	Cols     uint16 `json:"cols,omitempty"` // default 80
	// Input is the start of stdin, which stays open unless CloseStdin is set.
	Input      string `json:"input,omitempty"`
	CloseStdin bool   `json:"close_stdin,omitempty"`
	// YieldMS is how long to wait for the end, after which the command runs on.
	YieldMS *int64 `json:"yield_ms,omitempty"`
	// TimeoutMS is how long the command may run in all. Zero is the sandbox's default.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	// Reason says why the command needs the network. A person sees it with the prompts that follow.
	Reason string `json:"reason,omitempty"`
}

// WriteRequest writes to a process and collects its output. An empty one only collects.
type WriteRequest struct {
	Input      string `json:"input,omitempty"`
	CloseStdin bool   `json:"close_stdin,omitempty"` // after Input
	YieldMS    *int64 `json:"yield_ms,omitempty"`
	// The offsets say where the result's output starts. If both are nil, that is after the
	// last output that anyone was sent. Otherwise nil is zero.
	StdoutOffset *int64 `json:"stdout_offset,omitempty"`
	StderrOffset *int64 `json:"stderr_offset,omitempty"`
}

// StdinRequest is the query of a raw body for a process's stdin.
type StdinRequest struct {
	// Offset is how many bytes of stdin come before the body, counting every Input. What the process
	// has been given already is skipped, so the request can be repeated. With nil the body is appended.
	Offset *int64
	Close  bool // once the whole body has come
}

// StdinResult is the reply to a StdinRequest.
type StdinResult struct {
	StdinOffset int64 `json:"stdin_offset"` // the bytes of stdin that have been accepted in all
}

// ResizeRequest sets the size of a process's terminal.
type ResizeRequest struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// SignalRequest sends a signal to a process's group, and does nothing more.
type SignalRequest struct {
	Signal string `json:"signal"` // Linux's name for it, such as "INT" or "SIGINT"
}

// StopRequest ends a process and all that it has started.
type StopRequest struct {
	Signal  string `json:"signal,omitempty"`   // default "TERM"
	GraceMS *int64 `json:"grace_ms,omitempty"` // until SIGKILL; default 250, at most MaxYield
}

// RunBashRequest runs a command to its end: in the workspace, with an empty stdin,
// and with only PATH, HOME, TMPDIR and the variables that the user listed.
type RunBashRequest struct {
	Command   string `json:"command"`
	TimeoutMS int64  `json:"timeout_ms,omitempty"`
	// YieldMS, if set, is how long to wait for the end, after which the command runs on.
	YieldMS *int64 `json:"yield_ms,omitempty"`
	Reason  string `json:"reason,omitempty"` // as in an ExecRequest
}

// RunPythonRequest is RunBashRequest for Python code.
type RunPythonRequest struct {
	Code      string `json:"code"`
	TimeoutMS int64  `json:"timeout_ms,omitempty"`
	YieldMS   *int64 `json:"yield_ms,omitempty"`
	Reason    string `json:"reason,omitempty"` // as in an ExecRequest
}

// Status has either a ProcessID, while the process runs, or an ExitCode.
type Status struct {
	ProcessID  string `json:"process_id,omitempty"`
	ExitCode   *int   `json:"exit_code,omitempty"` // 128+n after signal n
	TimedOut   bool   `json:"timed_out,omitempty"`
	WallTimeMS int64  `json:"wall_time_ms"` // since the process started
}

// Result is a process's status and the output that no earlier result has had. Once
// one has given the ExitCode, the process's id is forgotten, unless the caller chose it.
type Result struct {
	Status
	Offsets           // after this output
	Encoding Encoding `json:"encoding,omitempty"` // of the next three
	Stdout   string   `json:"stdout"`
	Stderr   string   `json:"stderr"`
	Output   string   `json:"output"` // both, in the order of their arrival
	// DroppedBytes were lost before this output, because too much had built up. It is the sum of the next two.
	DroppedBytes       int64 `json:"dropped_bytes,omitempty"`
	StdoutDroppedBytes int64 `json:"stdout_dropped_bytes,omitempty"`
	StderrDroppedBytes int64 `json:"stderr_dropped_bytes,omitempty"`
}

// EventType says which fields of an Event are set.
type EventType string

// A stream is EventStart, any number of the next three, and EventExit.
const (
	EventStart     EventType = "start"     // ProcessID, Encoding
	EventStdout    EventType = "stdout"    // Data, and perhaps DroppedBytes of that stream before it
	EventStderr    EventType = "stderr"    // likewise
	EventHeartbeat EventType = "heartbeat" // nothing
	EventExit      EventType = "exit"      // ExitCode, TimedOut, WallTimeMS
)

// Event is one line of a stream.
type Event struct {
	Type         EventType `json:"type"`
	Offsets                // after this event, whatever its type
	ProcessID    string    `json:"process_id,omitempty"`
	Encoding     Encoding  `json:"encoding,omitempty"`
	Data         string    `json:"data,omitempty"`
	DroppedBytes int64     `json:"dropped_bytes,omitempty"`
	ExitCode     *int      `json:"exit_code,omitempty"`
	TimedOut     bool      `json:"timed_out,omitempty"`
	WallTimeMS   int64     `json:"wall_time_ms,omitempty"`
}

// Process describes a process that runs, or whose last result is unread.
type Process struct {
	ProcessID  string `json:"process_id"`
	Command    string `json:"command"` // the first 200 bytes
	Running    bool   `json:"running"`
	WallTimeMS int64  `json:"wall_time_ms"`
}

// ProcessList has the oldest process first.
type ProcessList struct {
	Processes []Process `json:"processes"`
}

// Activity says whether any command runs, through these routes or another. Idle shells,
// detached commands and what a command left in the background do not count.
type Activity struct {
	Busy bool `json:"busy"`
}

// Milliseconds returns d for a YieldMS field.
func Milliseconds(d time.Duration) *int64 { return new(d.Milliseconds()) }
