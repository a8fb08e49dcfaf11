package agentclient

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/text"
)

const (
	// maxResult allows for the output twice over, at six bytes of JSON for each byte.
	maxResult  = 2*6*commands.MaxUnread + maxSmall
	maxSmall   = 256 << 10 // any other reply
	maxMessage = 512
	// slack is how much later than it is due a reply may come.
	slack = time.Minute
)

// Commands runs commands in one sandbox. Its errors are an *Error, the context's, or
// match agentproto.ErrUnreachable, in which case a command may or may not have started.
//
// A call that has a yield or a timeout gives up a minute after it. One that leaves its
// timeout to the sandbox is bounded only by its context.
type Commands struct {
	rt   http.RoundTripper
	base string
}

// NewCommands returns a client of the agent at baseURL. rt adds the token.
func NewCommands(rt http.RoundTripper, baseURL string) *Commands {
	return &Commands{rt: rt, base: strings.TrimRight(baseURL, "/") + agentproto.CommandsPrefix}
}

// Exec starts a command and waits for its end or the yield time. If ctx ends first,
// the command is stopped, since nobody would know its id.
func (c *Commands) Exec(ctx context.Context, req commands.ExecRequest) (commands.Result, error) {
	return c.result(ctx, "exec", req, yield(req.YieldMS, commands.DefaultExecYield))
}

// Write writes to a process's stdin and waits for its end or the yield time.
func (c *Commands) Write(ctx context.Context, id string, req commands.WriteRequest) (commands.Result, error) {
	if !commands.IsProcessID(id) {
		return commands.Result{}, commands.UnknownProcess(id)
	}
	return c.result(ctx, "processes/"+id+"/stdin", req, yield(req.YieldMS, commands.DefaultWriteYield))
}

// Stop ends a process and all it has started: SIGTERM, then SIGKILL after 250 ms.
func (c *Commands) Stop(ctx context.Context, id string) (commands.Result, error) {
	if !commands.IsProcessID(id) {
		return commands.Result{}, commands.UnknownProcess(id)
	}
	return c.result(ctx, "processes/"+id+"/stop", struct{}{}, slack)
}

// RunBash runs a command to its end. If ctx ends first, the command is stopped.
func (c *Commands) RunBash(ctx context.Context, req commands.RunBashRequest) (commands.Result, error) {
	return c.result(ctx, "run_bash", req, timeout(req.TimeoutMS))
}

// RunPython is RunBash for Python code.
func (c *Commands) RunPython(ctx context.Context, req commands.RunPythonRequest) (commands.Result, error) {
	return c.result(ctx, "run_python", req, timeout(req.TimeoutMS))
}

// Processes lists the processes that have an id.
func (c *Commands) Processes(ctx context.Context) (commands.ProcessList, error) {
	var list commands.ProcessList
	if err := c.call(ctx, "processes", nil, slack, maxSmall, &list); err != nil {
		return commands.ProcessList{}, err
	}
	if len(list.Processes) > commands.MaxProcesses {
		return commands.ProcessList{}, badReply("too many processes")
	}
	checked := make([]commands.Process, 0, len(list.Processes))
	for _, p := range list.Processes {
		if !commands.IsProcessID(p.ProcessID) || p.WallTimeMS < 0 {
			return commands.ProcessList{}, badReply("an impossible process")
		}
		p.Command = plainMessage(p.Command)
		checked = append(checked, p)
	}
	return commands.ProcessList{Processes: checked}, nil
}

// Busy reports whether any command is running; see Activity.
func (c *Commands) Busy(ctx context.Context) (bool, error) {
	var a commands.Activity
	err := c.call(ctx, "activity", nil, slack, maxSmall, &a)
	return a.Busy, err
}

func yield(ms *int64, usual time.Duration) time.Duration {
	if ms == nil {
		return usual + slack
	}
	return time.Duration(min(max(*ms, 0), commands.MaxYield.Milliseconds()))*time.Millisecond + slack
}

func timeout(ms int64) time.Duration {
	if ms <= 0 || ms > commands.MaxTimeout.Milliseconds() {
		return commands.MaxTimeout + slack
	}
	return time.Duration(ms)*time.Millisecond + slack
}

func (c *Commands) result(ctx context.Context, path string, req any, limit time.Duration) (commands.Result, error) {
	var r commands.Result
	if err := c.call(ctx, path, req, limit, maxResult, &r); err != nil {
		return commands.Result{}, err
	}
	count := utf8.RuneCountInString
	if !validStatus(r.Status) || r.DroppedBytes < 0 || max(count(r.Output), count(r.Stdout)+count(r.Stderr)) > commands.MaxUnread {
		return commands.Result{}, badReply("an impossible result")
	}
	return r, nil
}

func validStatus(s commands.Status) bool {
	if s.ExitCode == nil {
		return s.WallTimeMS >= 0 && commands.IsProcessID(s.ProcessID)
	}
	return s.WallTimeMS >= 0 && s.ProcessID == "" && *s.ExitCode >= 0 && *s.ExitCode <= 255
}

func (c *Commands) call(parent context.Context, path string, req any, limit time.Duration, size int64, reply any) error {
	ctx, cancel := context.WithTimeout(parent, limit)
	defer cancel()
	body, err := c.open(ctx, path, req)
	if err != nil {
		return blame(parent, err)
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, size+1))
	switch {
	case err != nil:
		return blame(parent, commandUnreachable(err.Error()))
	case int64(len(data)) > size:
		return badReply("too long a reply")
	case json.Unmarshal(data, reply) != nil:
		return badReply("malformed JSON")
	}
	return nil
}

// open posts req, or gets if that is nil, and returns the body of a 200.
func (c *Commands) open(ctx context.Context, path string, req any) (io.ReadCloser, error) {
	method, body := http.MethodGet, new(bytes.Buffer)
	if req != nil {
		method = http.MethodPost
		encoder := json.NewEncoder(body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(req); err != nil {
			return nil, err
		}
	}
	if body.Len() > commands.MaxRequest {
		return nil, commands.Errorf(commands.CodeInvalid, "the request is over %d MiB; upload large content as a file", commands.MaxRequest>>20)
	}
	r, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	resp, err := c.rt.RoundTrip(r)
	if err != nil {
		return nil, commandUnreachable(err.Error())
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	return nil, commandRefusal(resp)
}

func commandRefusal(resp *http.Response) error {
	var e commands.Error
	// The body of a 101 is the bare connection, which no deadline covers.
	if resp.StatusCode >= http.StatusBadRequest {
		_ = json.NewDecoder(io.LimitReader(resp.Body, maxSmall)).Decode(&e) // the status will do
	}
	summary := strings.TrimSuffix(fmt.Sprintf("status %d: %s", resp.StatusCode, plainMessage(e.Message)), ": ")
	switch {
	case resp.StatusCode >= http.StatusBadGateway && resp.StatusCode <= http.StatusGatewayTimeout:
		return commandUnreachable(summary)
	case e.HTTPStatus() == resp.StatusCode && e.Message != "":
		return &commands.Error{Code: e.Code, Message: plainMessage(e.Message)}
	}
	return badReply(summary)
}

// blame prefers the caller's own reason for giving up.
func blame(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func commandUnreachable(why string) error {
	return fmt.Errorf("%w: %s", agentproto.ErrUnreachable, plainMessage(why))
}

func badReply(what string) error {
	return commands.Errorf(commands.CodeBadReply, "the sandbox's agent sent %s", what)
}

func plainMessage(s string) string {
	return text.Clip(text.Plain(text.Clip(s, maxMessage)), maxMessage)
}
