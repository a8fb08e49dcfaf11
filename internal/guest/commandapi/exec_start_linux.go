package commandapi

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/job"
)

// check returns the timeout, which is zero if the request names none.
func check(command string, env map[string]string, timeoutMS int64) (time.Duration, error) {
	if strings.TrimSpace(command) == "" {
		return 0, agentproto.CommandErrorf(commands.CodeInvalid, "there is nothing to run: the command or code is empty")
	}
	if err := errors.Join(job.CheckCommand(command), job.CheckEnv(env)); err != nil {
		return 0, agentproto.CommandErrorf(commands.CodeInvalid, "%v", err)
	}
	return duration("timeout_ms", timeoutMS, commands.MaxTimeout)
}

func options(site job.Site, timeout time.Duration) job.Options {
	return job.Options{
		Output:  job.NewLog(commands.MaxUnread),
		Timeout: cmp.Or(timeout, site.Defaults.CommandTimeout, commands.DefaultTimeout),
	}
}

func (a *API) startExec(ctx context.Context, req commands.ExecRequest, streamed bool) (*process, error) {
	timeout, err := check(req.Command, req.Env, req.TimeoutMS)
	if err != nil {
		return nil, err
	}
	if len(req.Input) > job.MaxInput {
		return nil, agentproto.CommandErrorf(commands.CodeInvalid, "%v", job.ErrInputFull)
	}
	site, err := a.host.Enter(req.User)
	if err != nil {
		return nil, err
	}
	var p *process
	if req.Scope != "" {
		p, err = a.startScoped(ctx, req, site, options(site, timeout), streamed)
	} else {
		p, err = a.startAlone(req, site, options(site, timeout), streamed)
	}
	if err == nil && req.CloseStdin {
		p.endInput()
	}
	return p, err
}

func (a *API) startAlone(req commands.ExecRequest, site job.Site, o job.Options, streamed bool) (*process, error) {
	if err := site.Chdir(req.Dir); err != nil {
		return nil, err
	}
	o.Output.Hold(streamed)
	if req.Terminal {
		o.Terminal = &agentproto.Size{Rows: cmp.Or(req.Rows, 24), Cols: cmp.Or(req.Cols, 80)}
		if _, ok := site.Getenv("TERM"); !ok {
			site.Setenv(map[string]string{"TERM": "xterm"})
		}
	}
	site.Setenv(req.Env)
	program := job.ShellProgram(cmp.Or(req.Shell, site.Shell()), req.Login, req.Command)
	return a.processes.add(req.Command, streamed, func() (*process, error) { return startJob(site, program, o, req.Input) })
}

func startJob(site job.Site, program job.Program, o job.Options, input string) (*process, error) {
	j, err := job.Start(site, program, o)
	if err != nil {
		return nil, err
	}
	_ = j.Input.Add(input) // fails only if the process has already ended
	return &process{task: j, output: j.Output, started: j.Started, endInput: j.Input.End}, nil
}

func (a *API) startOneShot(source string, timeoutMS int64, choose func(job.Site) (job.Program, error)) (*process, error) {
	timeout, err := check(source, nil, timeoutMS)
	if err != nil {
		return nil, err
	}
	site, err := a.host.Enter("")
	if err != nil {
		return nil, err
	}
	if err := site.Chdir(site.Workspace); err != nil {
		return nil, err
	}
	env := map[string]string{"TMPDIR": "/tmp"}
	for _, name := range append([]string{"PATH", "HOME", "TMPDIR"}, site.Defaults.Listed...) {
		if value, ok := site.Getenv(name); ok {
			env[name] = value
		}
	}
	site.Env = nil
	site.Setenv(env)
	program, err := choose(site)
	if err != nil {
		return nil, err
	}
	p, err := a.processes.add(source, false, func() (*process, error) { return startJob(site, program, options(site, timeout), "") })
	if err == nil {
		p.endInput()
	}
	return p, err
}
