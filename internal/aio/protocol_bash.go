package aio

import "time"

// BashStatus is the state of a command run through /v1/bash.
type BashStatus string

// The states of a bash command.
const (
	BashPending   BashStatus = "pending"
	BashRunning   BashStatus = "running"
	BashCompleted BashStatus = "completed"
	BashTimedOut  BashStatus = "timed_out"
	BashKilled    BashStatus = "killed"
)

// BashExecRequest is the body of POST /v1/bash/exec. Times are in seconds.
type BashExecRequest struct {
	SessionID       string            `json:"session_id,omitempty"` // made if unknown
	Command         string            `json:"command"`
	ExecDir         string            `json:"exec_dir,omitempty"` // stays with the session
	Env             map[string]string `json:"env,omitempty"`
	AsyncMode       bool              `json:"async_mode,omitempty"`
	Timeout         *float64          `json:"timeout,omitempty"` // ends the wait, not the command
	HardTimeout     *float64          `json:"hard_timeout,omitempty"`
	MaxOutputLength *int              `json:"max_output_length,omitempty"` // per stream; default 50,000; 0 is off
}

// BashExecResult answers a BashExecRequest. Offsets count bytes.
type BashExecResult struct {
	SessionID    string     `json:"session_id"`
	CommandID    string     `json:"command_id"`
	Command      string     `json:"command"`
	Status       BashStatus `json:"status"`
	Stdout       string     `json:"stdout,omitempty"`
	Stderr       string     `json:"stderr,omitempty"`
	ExitCode     *int       `json:"exit_code"`
	Offset       int64      `json:"offset"`
	StderrOffset int64      `json:"stderr_offset"`
}

// BashOutputRequest is the body of POST /v1/bash/output.
type BashOutputRequest struct {
	SessionID    string   `json:"session_id"`
	CommandID    string   `json:"command_id,omitempty"`
	Offset       int64    `json:"offset,omitempty"`
	StderrOffset int64    `json:"stderr_offset,omitempty"`
	Wait         bool     `json:"wait,omitempty"`
	WaitTimeout  *float64 `json:"wait_timeout,omitempty"` // default 30
}

// BashOutputResult answers a BashOutputRequest.
type BashOutputResult struct {
	SessionID    string           `json:"session_id"`
	Stdout       string           `json:"stdout"`
	Stderr       string           `json:"stderr"`
	Offset       int64            `json:"offset"`
	StderrOffset int64            `json:"stderr_offset"`
	Command      *BashCommandInfo `json:"command"`
}

// BashCommandInfo describes one command of a session.
type BashCommandInfo struct {
	CommandID string     `json:"command_id"`
	Command   string     `json:"command"`
	Status    BashStatus `json:"status"`
	ExitCode  *int       `json:"exit_code"`
}

// BashWriteRequest is the body of POST /v1/bash/write.
type BashWriteRequest struct {
	SessionID string `json:"session_id"`
	CommandID string `json:"command_id,omitempty"`
	Input     string `json:"input"`
}

// BashKillRequest is the body of POST /v1/bash/kill.
type BashKillRequest struct {
	SessionID string `json:"session_id"`
	Signal    string `json:"signal,omitempty"` // SIGTERM (default), SIGKILL or SIGINT
}

// BashCreateRequest is the body of POST /v1/bash/sessions/create.
type BashCreateRequest struct {
	SessionID    string `json:"session_id,omitempty"`
	ExecDir      string `json:"exec_dir,omitempty"`
	SnapshotPath string `json:"snapshot_path,omitempty"` // a script sourced before each command
}

// BashSessionInfo answers a BashCreateRequest; GET /v1/bash/sessions gives a list of them.
type BashSessionInfo struct {
	SessionID      string    `json:"session_id"`
	Status         string    `json:"status"` // "ready" or "closed"
	WorkingDir     string    `json:"working_dir"`
	CreatedAt      time.Time `json:"created_at"`
	LastUsedAt     time.Time `json:"last_used_at"`
	CurrentCommand string    `json:"current_command,omitempty"`
	CommandCount   int       `json:"command_count"`
}
