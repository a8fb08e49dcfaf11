package aio

import "time"

// ShellStatus is the state of the latest command in a shell.
type ShellStatus string

// The states of a shell's command.
const (
	ShellRunning         ShellStatus = "running"
	ShellCompleted       ShellStatus = "completed"
	ShellNoChangeTimeout ShellStatus = "no_change_timeout"
	ShellHardTimeout     ShellStatus = "hard_timeout"
	ShellTerminated      ShellStatus = "terminated"
)

// ShellExecRequest is the body of POST /v1/shell/exec. Times are in seconds.
type ShellExecRequest struct {
	ID               string   `json:"id,omitempty"` // empty makes a new shell
	Command          string   `json:"command"`
	ExecDir          string   `json:"exec_dir,omitempty"`
	AsyncMode        bool     `json:"async_mode,omitempty"`
	Timeout          *float64 `json:"timeout,omitempty"` // ends the wait, not the command
	NoChangeTimeout  *int     `json:"no_change_timeout,omitempty"`
	HardTimeout      *float64 `json:"hard_timeout,omitempty"`
	Strict           bool     `json:"strict,omitempty"` // a missing ExecDir is an error
	PreserveSymlinks bool     `json:"preserve_symlinks,omitempty"`
	Truncate         *bool    `json:"truncate,omitempty"` // default true: 30,000 characters
}

// ShellExecResult answers a ShellExecRequest.
type ShellExecResult struct {
	SessionID string          `json:"session_id"`
	Command   string          `json:"command"`
	Status    ShellStatus     `json:"status"`
	Output    string          `json:"output"`
	Console   []ConsoleRecord `json:"console,omitempty"`
	ExitCode  *int            `json:"exit_code"`
}

// ConsoleRecord is one command in a shell's history.
type ConsoleRecord struct {
	PS1     string `json:"ps1"`
	Command string `json:"command"`
	Output  string `json:"output"`
}

// ShellCreateRequest is the body of POST /v1/shell/sessions/create.
type ShellCreateRequest struct {
	ID               string `json:"id,omitempty"`
	ExecDir          string `json:"exec_dir,omitempty"`
	NoChangeTimeout  *int   `json:"no_change_timeout,omitempty"` // default 120
	PreserveSymlinks bool   `json:"preserve_symlinks,omitempty"`
}

// ShellCreateResult answers a ShellCreateRequest.
type ShellCreateResult struct {
	SessionID  string `json:"session_id"`
	WorkingDir string `json:"working_dir"`
}

// ShellUpdateRequest is the body of POST /v1/shell/sessions/update.
type ShellUpdateRequest struct {
	ID              string `json:"id"`
	NoChangeTimeout *int   `json:"no_change_timeout,omitempty"`
}

// ShellIDRequest is the body of POST /v1/shell/view and /v1/shell/kill.
type ShellIDRequest struct {
	ID string `json:"id"`
}

// ShellViewResult answers POST /v1/shell/view.
type ShellViewResult struct {
	SessionID string          `json:"session_id"`
	Output    string          `json:"output"`
	Console   []ConsoleRecord `json:"console,omitempty"`
	Status    ShellStatus     `json:"status"`
	Command   string          `json:"command,omitempty"`
	ExitCode  *int            `json:"exit_code"`
}

// ShellWaitRequest is the body of POST /v1/shell/wait.
type ShellWaitRequest struct {
	ID             string `json:"id"`
	Seconds        *int   `json:"seconds,omitempty"`
	MaxWaitSeconds *int   `json:"max_wait_seconds,omitempty"`
}

// ShellWriteRequest is the body of POST /v1/shell/write.
type ShellWriteRequest struct {
	ID         string `json:"id"`
	Input      string `json:"input"`
	PressEnter bool   `json:"press_enter"`
}

// ShellStatusResult answers a ShellWaitRequest or a ShellWriteRequest.
type ShellStatusResult struct {
	Status ShellStatus `json:"status"`
}

// ShellKillResult answers POST /v1/shell/kill. Its two codes are the same.
type ShellKillResult struct {
	Status     ShellStatus `json:"status"`
	ExitCode   *int        `json:"exit_code"`
	ReturnCode *int        `json:"returncode"`
}

// ShellSessionsResult answers GET /v1/shell/sessions.
type ShellSessionsResult struct {
	Sessions map[string]ShellSessionInfo `json:"sessions"`
}

// ShellSessionInfo describes one shell.
type ShellSessionInfo struct {
	WorkingDir     string    `json:"working_dir"`
	CreatedAt      time.Time `json:"created_at"`
	LastUsedAt     time.Time `json:"last_used_at"`
	AgeSeconds     int       `json:"age_seconds"`
	Status         string    `json:"status"`
	CurrentCommand string    `json:"current_command,omitempty"`
}

// ShellStats answers GET /v1/shell/sessions/stats.
type ShellStats struct {
	TotalSessions  int     `json:"total_sessions"`
	ActiveSessions int     `json:"active_sessions"`
	IdleSessions   int     `json:"idle_sessions"`
	MaxSessions    int     `json:"max_sessions"`
	SessionTimeout int     `json:"session_timeout"`
	UsageRatio     float64 `json:"usage_ratio"`
}
