package commandapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
	"sallyport/internal/text"
)

const (
	processIDLength  = 10  // short enough for a model to copy
	maxListedCommand = 200 // bytes
	maxMark          = 32  // bytes
)

// launch is a request to start a command.
type launch struct {
	commands.ExecRequest
	streamed bool   // a stream will follow it from its first byte
	mark     string // the launcher's agentproto.MarkHeader
}

// digest is the same for two requests if one can be a repeat of the other. It is zero without a caller's id.
func (req launch) digest() (sum [sha256.Size]byte) {
	if req.ProcessID == "" {
		return sum
	}
	req.YieldMS, req.TimeoutMS, req.Reason = nil, 0, "" // a caller may count these down
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(req.ExecRequest) // it was decoded from JSON
	return [sha256.Size]byte(hash.Sum(nil))
}

func checkRequest(req commands.ExecRequest) error {
	switch {
	case len(req.Args) > 0 && (req.Command != "" || req.Shell != "" || req.Login):
		return errors.New("args are run without a shell, so they take no command, shell or login; give either args or a command")
	case len(req.Args) == 0 && strings.TrimSpace(req.Command) == "", len(req.Args) > 0 && req.Args[0] == "":
		return errors.New("there is nothing to run: the command or code is empty")
	case req.ProcessID != "" && !agentproto.IsProcessID(req.ProcessID):
		return errors.New("a process_id is up to 64 letters, digits, '_' or '-'")
	case req.Encoding != "" && req.Encoding != commands.Base64:
		return fmt.Errorf("unknown encoding %.32q: use base64, or leave it out for text", req.Encoding)
	case req.MaxOutputBytes < 0 || req.MaxOutputBytes > commands.MaxOutput:
		return fmt.Errorf("max_output_bytes must be from 0 to %d; stream the command to get more", commands.MaxOutput)
	}
	return errors.Join(job.CheckCommand(req.Command), job.CheckArgs(req.Args), job.CheckEnv(req.Env))
}

func decodeInput(encoding commands.Encoding, input string) (string, error) {
	data, err := encoding.Decode(input)
	if err != nil {
		return "", invalidf("the command's encoding is base64, and the input is not: %v", err)
	}
	return string(data), nil
}

// prepare checks a request, and returns the attributes and options to start its command with.
func (a *API) prepare(req commands.ExecRequest) (attr proc.Attr, o job.Options, err error) {
	if err := checkRequest(req); err != nil {
		return attr, o, invalidf("%v", err)
	}
	timeout, err := duration("timeout_ms", req.TimeoutMS, commands.MaxTimeout)
	if err != nil {
		return attr, o, err
	}
	if o.Input, err = decodeInput(req.Encoding, req.Input); err != nil {
		return attr, o, err
	} else if len(o.Input) > job.MaxInput {
		return attr, o, invalidf("%v, or stream it with PUT processes/{id}/stdin", job.ErrInputFull)
	}
	attr, err = a.sandbox.AttrFor(req.User)
	o.Timeout = cmp.Or(timeout, attr.Defaults.CommandTimeout, commands.DefaultTimeout)
	o.Output = job.LogOptions{
		Limit: cmp.Or(req.MaxOutputBytes, commands.MaxUnread), Reread: req.ProcessID != "", Binary: req.Encoding == commands.Base64, Budget: a.processes.budget,
	}.New()
	return attr, o, err
}

// addProcess calls start, unless the table is full or already has the process.
func (a *API) addProcess(ctx context.Context, req launch, start func() (*job.Job, control, error)) (*process, error) {
	p := &process{
		id: cmp.Or(req.ProcessID, newID()[:processIDLength]), named: req.ProcessID != "", digest: req.digest(), mark: req.mark,
		command: text.Clip(cmp.Or(req.Command, strings.Join(req.Args, " ")), maxListedCommand), encoding: req.Encoding, terminal: req.Terminal,
	}
	return a.processes.add(ctx, p, func() (err error) {
		if p.Job, p.control, err = start(); err != nil {
			return err
		}
		if req.streamed {
			p.stream = &attachment{cut: func() {}} // nobody takes its output before its stream has begun
		}
		if req.CloseStdin {
			p.EndInput()
		}
		return nil
	})
}

// startProcess runs program as a process of its own.
func (a *API) startProcess(ctx context.Context, req launch, attr proc.Attr, program job.Program, o job.Options) (*process, error) {
	o.Output.Hold(req.streamed, 0)
	return a.addProcess(ctx, req, func() (*job.Job, control, error) {
		p, err := job.Start(attr, program, o)
		if err != nil {
			return nil, nil, err
		}
		return p.Job, p, nil
	})
}

// startArgs looks for the program on the request's own PATH, if it has one.
func (a *API) startArgs(ctx context.Context, req launch, attr proc.Attr, o job.Options) (*process, error) {
	attr.Path = cmp.Or(req.Env["PATH"], attr.Path)
	p, err := a.startProcess(ctx, req, attr, job.Program{Args: req.Args}, o)
	switch {
	case errors.Is(err, proc.ErrNotFound):
		return nil, agentproto.CommandErrorf(commands.CodeProgramNotFound, "%v", err)
	case errors.Is(err, proc.ErrNotExecutable):
		return nil, agentproto.CommandErrorf(commands.CodeProgramNotExecutable, "%v", err)
	}
	return p, err
}

// startExec starts a command, or finds the one that an earlier copy of the request started.
func (a *API) startExec(r *http.Request, body commands.ExecRequest, streamed bool) (*process, error) {
	req := launch{body, streamed, text.Clip(r.Header.Get(agentproto.MarkHeader), maxMark)}
	// This comes first, since the command may have removed its directory, or hold its scope.
	if p := a.processes.get(r.Context(), req.ProcessID); p != nil {
		return p.repeatedBy(req.digest())
	}
	attr, o, err := a.prepare(body)
	if err != nil {
		return nil, err
	}
	if req.Scope != "" {
		return a.startInScope(r.Context(), req, attr, o)
	}
	if err := attr.Chdir(req.Dir); err != nil {
		return nil, err
	}
	if req.Terminal {
		o.Terminal = &agentproto.Size{Rows: cmp.Or(req.Rows, 24), Cols: cmp.Or(req.Cols, 80)}
	}
	attr.Setenv(req.Env)
	if len(req.Args) > 0 {
		return a.startArgs(r.Context(), req, attr, o)
	}
	return a.startProcess(r.Context(), req, attr, job.ShellProgram(cmp.Or(req.Shell, attr.Shell()), req.Login, req.Command), o)
}

// runOneShot runs a command to its end or its yield time, in the workspace and with only the listed variables.
func (a *API) runOneShot(w http.ResponseWriter, r *http.Request, req commands.ExecRequest, choose func(proc.Attr) (job.Program, error)) (any, error) {
	req.CloseStdin = true
	yield, err := yieldTime(req.YieldMS, 0)
	if err != nil {
		return nil, err
	}
	attr, o, err := a.prepare(req)
	if err != nil {
		return nil, err
	}
	if err := attr.Chdir(attr.Defaults.Workspace); err != nil {
		return nil, err
	}
	env := map[string]string{"TMPDIR": "/tmp"}
	for _, name := range append([]string{"PATH", "HOME", "TMPDIR", "GIT_CONFIG_PARAMETERS"}, attr.Defaults.Listed...) {
		if value, ok := attr.Env[name]; ok {
			env[name] = value
		}
	}
	attr.Env = env
	program, err := choose(attr)
	if err != nil {
		return nil, err
	}
	p, err := a.startProcess(r.Context(), launch{ExecRequest: req}, attr, program, o)
	if err != nil {
		return nil, err
	}
	if req.YieldMS == nil {
		return a.firstResult(w, r, p, nil)
	}
	return a.firstResult(w, r, p, time.After(yield))
}
