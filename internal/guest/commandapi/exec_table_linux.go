package commandapi

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/job"
	"sallyport/internal/text"
)

const (
	idLength       = 10  // short enough for a model to copy
	maxCommandText = 200 // bytes, in a listing
)

// task is what a process runs: a *job.Job, or a command in a scope's shell.
type task interface {
	Done() <-chan struct{}
	Running() bool
	Outcome() (job.Outcome, bool)
	Wait(ctx context.Context, limit <-chan time.Time)
	Follow(ctx context.Context, silence time.Duration, emit func([]job.Chunk, int64) error) error
	Type(input string) error
	Stop()
	Kill(syscall.Signal)
}

type process struct {
	task
	output      *job.Log
	started     time.Time
	endInput    func()
	id, command string
	streamed    bool // a stream has the output; guarded by table.mu
}

func (p *process) status() commands.Status {
	if o, done := p.Outcome(); done {
		return commands.Status{ExitCode: &o.Code, TimedOut: o.TimedOut, WallTimeMS: o.WallTime.Milliseconds()}
	}
	return commands.Status{ProcessID: p.id, WallTimeMS: time.Since(p.started).Milliseconds()}
}

// table has the processes whose exit code nobody has collected, the oldest first.
type table struct {
	mu  sync.Mutex
	all []*process
}

// add makes room, if it must, by forgetting the oldest process that has ended.
func (t *table) add(command string, streamed bool, start func() (*process, error)) (*process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ended := slices.IndexFunc(t.all, func(p *process) bool { return !p.Running() })
	full := len(t.all) >= commands.MaxProcesses
	if full && ended < 0 {
		return nil, agentproto.CommandErrorf(commands.CodeTooMany, "the sandbox already runs %d commands; stop one, or wait for one to end", len(t.all))
	}
	p, err := start()
	if err != nil {
		return nil, err
	}
	if full {
		t.all = slices.Delete(t.all, ended, ended+1)
	}
	p.id, p.command, p.streamed = strings.ToLower(rand.Text()[:idLength]), text.Clip(command, maxCommandText), streamed
	t.all = append(t.all, p)
	return p, nil
}

func (t *table) find(id string) (*process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.all, func(p *process) bool { return p.id == id }); i >= 0 {
		return t.all[i], nil
	}
	return nil, agentproto.UnknownProcess(id)
}

func (t *table) forgetLocked(p *process) {
	t.all = slices.DeleteFunc(t.all, func(other *process) bool { return other == p })
}

// collect takes p's unread output, unless a stream has it.
func (t *table) collect(p *process) commands.Result {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The status comes first: if it has an exit code, the output is complete.
	r := commands.Result{Status: p.status()}
	if p.streamed {
		return r
	}
	if r.ExitCode != nil {
		t.forgetLocked(p)
	}
	var chunks []job.Chunk
	chunks, r.DroppedBytes = p.output.Take()
	var both strings.Builder
	var each [2]strings.Builder
	for _, c := range chunks {
		both.WriteString(c.Text)
		each[c.Stream].WriteString(c.Text)
	}
	r.Output, r.Stdout, r.Stderr = both.String(), each[job.Stdout].String(), each[job.Stderr].String()
	return r
}

// claim gives p's output to one stream, until release.
func (t *table) claim(p *process) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.streamed {
		return agentproto.CommandErrorf(commands.CodeBusy, "process %s is already being streamed; close that stream first", p.id)
	}
	p.streamed = true
	return nil
}

func (t *table) release(p *process, collected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.output.Hold(false)
	p.streamed = false
	if collected {
		t.forgetLocked(p)
	}
}

func (t *table) list() commands.ProcessList {
	t.mu.Lock()
	defer t.mu.Unlock()
	list := make([]commands.Process, 0, len(t.all))
	for _, p := range t.all {
		s := p.status()
		list = append(list, commands.Process{ProcessID: p.id, Command: p.command, Running: s.ExitCode == nil, WallTimeMS: s.WallTimeMS})
	}
	return commands.ProcessList{Processes: list}
}

func (t *table) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.all {
		p.Kill(unix.SIGKILL)
	}
}
