package commandapi

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/job"
)

// control steers a *job.Process or a *job.Command.
type control interface {
	Type(input string) error
	EndInput()
	Stop()
}

// process is a command that has a process id.
type process struct {
	*job.Job
	control
	id       string
	named    bool              // the caller chose its id
	digest   [sha256.Size]byte // of the request, if named
	mark     string
	command  string // its first bytes, for a listing
	encoding commands.Encoding
	terminal bool

	// The table's lock guards these, and is taken before mu.
	expiry *time.Timer
	users  int // requests

	mu     sync.Mutex
	stream *attachment // the one that has the output, or nil
	resume *time.Timer // runs while the output is held for a stream that has left
	closed bool        // it has left the table
}

// repeatedBy returns p if a request with that digest is a repeat of p's own.
func (p *process) repeatedBy(digest [sha256.Size]byte) (*process, error) {
	if !p.named || p.digest != digest {
		return nil, agentproto.CommandErrorf(commands.CodeProcessDiffers, "the process %s was started by a different request; choose another process_id, or delete that process", p.id)
	}
	return p, nil
}

// own returns nil for a command in a scope.
func (p *process) own() *job.Process {
	own, _ := p.control.(*job.Process)
	return own
}

func (p *process) kill() {
	if own := p.own(); own != nil {
		own.Kill(unix.SIGKILL)
	}
}

func (p *process) status() commands.Status {
	if o, done := p.Outcome(); done {
		return commands.Status{ExitCode: &o.Code, TimedOut: o.TimedOut, WallTimeMS: o.WallTime.Milliseconds()}
	}
	return commands.Status{ProcessID: p.id, WallTimeMS: time.Since(p.Started).Milliseconds()}
}

// echoMark gives the launcher back what it left with a named process.
func (p *process) echoMark(w http.ResponseWriter) {
	if p.named && p.mark != "" {
		w.Header().Set(agentproto.MarkHeader, p.mark)
	}
}

// offsets checks the offsets of a request. It returns nil if there are none.
func (p *process) offsets(stdout, stderr *int64) (*job.Offsets, error) {
	if stdout == nil && stderr == nil {
		return nil, nil
	}
	from := job.Offsets{*cmp.Or(stdout, new(int64)), *cmp.Or(stderr, new(int64))}
	_, end := p.Output.Position()
	for stream, name := range eventTypes {
		if from[stream] < 0 || from[stream] > end[stream] {
			return nil, invalidf("%s_offset must be from 0 to %d, which is how much the process has written", name, end[stream])
		}
	}
	return &from, nil
}

func publicOffsets(o job.Offsets) commands.Offsets {
	return commands.Offsets{StdoutOffset: o[job.Stdout], StderrOffset: o[job.Stderr]}
}
