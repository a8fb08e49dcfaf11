// Package commands has the requests, results and errors of running commands in a sandbox.
//
// A command's output is passed on as it is, except that bytes which are not UTF-8 become
// U+FFFD. Escape it before it reaches a terminal.
package commands

import "time"

// Defaults and limits.
const (
	DefaultExecYield  = 10 * time.Second
	DefaultWriteYield = 250 * time.Millisecond
	MaxYield          = 10 * time.Minute
	DefaultTimeout    = 10 * time.Minute // unless the sandbox has its own
	MaxTimeout        = 30 * 24 * time.Hour

	MaxRequest   = 32 << 20 // bytes of JSON
	MaxUnread    = 1 << 20  // bytes of output that a process keeps
	MaxProcesses = 64       // running, or ended with their result unread
	MaxScopes    = 32
	// Heartbeat is the longest that a stream goes without an event.
	Heartbeat = 30 * time.Second
)

// CtrlC interrupts a process even without a terminal, if it is the whole Input of a WriteRequest.
const CtrlC = "\x03"

// ExecRequest starts a command.
type ExecRequest struct {
	Command string            `json:"command"`
	Dir     string            `json:"dir,omitempty"`   // absolute, or relative to the default
	Shell   string            `json:"shell,omitempty"` // default: bash, or else sh
	Login   bool              `json:"login,omitempty"`
	User    string            `json:"user,omitempty"` // Docker's user[:group] forms
	Env     map[string]string `json:"env,omitempty"`  // added to the sandbox's
	// Scope names a shell that keeps its directory, variables and functions, and runs one
	// command at a time. All its output is stdout. It takes no Env, Shell, Login or Terminal.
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
// one has given the ExitCode, the process's id is forgotten.
type Result struct {
	Status
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	Output string `json:"output"` // both, in the order of their arrival
	// DroppedBytes were lost before this output, because over MaxUnread had built up.
	DroppedBytes int64 `json:"dropped_bytes,omitempty"`
}

// EventType says which fields of an Event are set.
type EventType string

// A stream is EventStart, any number of the next three, and EventExit.
const (
	EventStart     EventType = "start"     // ProcessID
	EventStdout    EventType = "stdout"    // Data, and perhaps DroppedBytes before it
	EventStderr    EventType = "stderr"    // likewise
	EventHeartbeat EventType = "heartbeat" // nothing
	EventExit      EventType = "exit"      // ExitCode, TimedOut, WallTimeMS
)

// Event is one line of a stream.
type Event struct {
	Type         EventType `json:"type"`
	ProcessID    string    `json:"process_id,omitempty"`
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
