package server

import (
	"context"
	"maps"
	"slices"
	"sync"

	"sallyport/api/commands"
	"sallyport/internal/agentclient"
	"sallyport/internal/sandbox"
)

// runner runs commands in one sandbox, and adds to each result what policy blocked
// since the process's last.
type runner struct {
	server *Server
	info   sandbox.Info
}

func (r runner) Exec(ctx context.Context, req commands.ExecRequest) (sandbox.CommandResult, error) {
	return r.run("", func(c *agentclient.Commands) (commands.Result, error) { return c.Exec(ctx, req) })
}

func (r runner) RunBash(ctx context.Context, req commands.RunBashRequest) (sandbox.CommandResult, error) {
	return r.run("", func(c *agentclient.Commands) (commands.Result, error) { return c.RunBash(ctx, req) })
}

func (r runner) RunPython(ctx context.Context, req commands.RunPythonRequest) (sandbox.CommandResult, error) {
	return r.run("", func(c *agentclient.Commands) (commands.Result, error) { return c.RunPython(ctx, req) })
}

func (r runner) Write(ctx context.Context, process string, req commands.WriteRequest) (sandbox.CommandResult, error) {
	return r.run(process, func(c *agentclient.Commands) (commands.Result, error) { return c.Write(ctx, process, req) })
}

func (r runner) Stop(ctx context.Context, process string) (sandbox.CommandResult, error) {
	return r.run(process, func(c *agentclient.Commands) (commands.Result, error) { return c.Stop(ctx, process) })
}

// run makes a call about a process, which is "" for a new one.
func (r runner) run(process string, call func(*agentclient.Commands) (commands.Result, error)) (sandbox.CommandResult, error) {
	c, since, err := r.begin(process)
	if err != nil {
		return sandbox.CommandResult{}, err
	}
	result, err := call(c)
	if err != nil {
		return sandbox.CommandResult{}, err
	}
	blocks, now := r.blockedSince(since)
	if result.ProcessID != "" {
		r.server.marks.keep(r.server.Fleet, r.info, result.ProcessID, now)
	}
	return sandbox.CommandResult{Result: result, Blocks: blocks}, nil
}

// start is the moment from which a result lists what was blocked.
type start struct {
	sandbox.Mark
	late bool // the process began earlier, at a moment that is not known
}

func (r runner) begin(process string) (c *agentclient.Commands, since start, err error) {
	if c, err = r.client(); err != nil {
		return nil, since, err
	}
	var known bool
	if since.Mark, known = r.server.marks.find(r.info, process); !known {
		since.late = process != ""
		since.Mark, err = r.server.Fleet.Mark(r.info.ID, r.info.Instance)
	}
	return c, since, err
}

func (r runner) blockedSince(since start) (sandbox.Blocks, sandbox.Mark) {
	blocks, now := r.server.Fleet.BlockedSince(r.info.ID, r.info.Instance, since.Mark)
	blocks.Incomplete = blocks.Incomplete || since.late
	return blocks, now
}

func (r runner) client() (*agentclient.Commands, error) {
	transport, err := r.server.Fleet.Agent(r.info.ID, r.info.Instance)
	return agentclient.NewCommands(transport, "http://sandbox"), err
}

// marks remembers how far the results of each sandbox's latest processes have told.
type marks struct {
	mu        sync.Mutex
	bySandbox map[[2]string][]processMark // by id and instance; the oldest first
}

type processMark struct {
	process string
	sandbox.Mark
}

func (m *marks) find(info sandbox.Info, process string) (sandbox.Mark, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, kept := range m.bySandbox[[2]string{info.ID, info.Instance}] {
		if kept.process == process {
			return kept.Mark, true
		}
	}
	return sandbox.Mark{}, false
}

func (m *marks) keep(fleet *sandbox.Fleet, info sandbox.Info, process string, mark sandbox.Mark) {
	const most = 4 * commands.MaxProcesses
	m.mu.Lock()
	defer m.mu.Unlock()
	key := [2]string{info.ID, info.Instance}
	if m.bySandbox == nil {
		m.bySandbox = map[[2]string][]processMark{}
	} else if m.bySandbox[key] == nil {
		maps.DeleteFunc(m.bySandbox, func(other [2]string, _ []processMark) bool {
			now, _ := fleet.Get(other[0])
			return now.Instance != other[1]
		})
	}
	kept := slices.DeleteFunc(m.bySandbox[key], func(p processMark) bool { return p.process == process })
	m.bySandbox[key] = append(kept[max(len(kept)-most, 0):], processMark{process, mark})
}
