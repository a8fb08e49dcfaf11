package commands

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

	"sallyport/internal/agent"
	"sallyport/internal/text"
)

const (
	// maxResult allows for the output twice over, at six bytes of JSON for each byte.
	maxResult  = 2*6*MaxUnread + maxSmall
	maxSmall   = 256 << 10 // any other reply
	maxMessage = 512
	// slack is how much later than it is due a reply may come.
	slack = time.Minute
)

// Client runs commands in one sandbox. Its errors are an *Error, the context's, or
// match agent.ErrUnreachable, in which case a command may or may not have started.
//
// A call that has a yield or a timeout gives up a minute after it. One that leaves its
// timeout to the sandbox is bounded only by its context.
type Client struct {
	rt   http.RoundTripper
	base string
}

// NewClient returns a client of the agent at baseURL. rt adds the token.
func NewClient(rt http.RoundTripper, baseURL string) *Client {
	return &Client{rt: rt, base: strings.TrimRight(baseURL, "/") + Prefix}
}

// Exec starts a command and waits for its end or the yield time. If ctx ends first,
// the command is stopped, since nobody would know its id.
func (c *Client) Exec(ctx context.Context, req ExecRequest) (Result, error) {
	return c.result(ctx, "exec", req, yield(req.YieldMS, DefaultExecYield))
}

// Write writes to a process's stdin and waits for its end or the yield time.
func (c *Client) Write(ctx context.Context, id string, req WriteRequest) (Result, error) {
	if !processID.MatchString(id) {
		return Result{}, UnknownProcess(id)
	}
	return c.result(ctx, "processes/"+id+"/stdin", req, yield(req.YieldMS, DefaultWriteYield))
}

// Stop ends a process and all it has started: SIGTERM, then SIGKILL after 250 ms.
func (c *Client) Stop(ctx context.Context, id string) (Result, error) {
	if !processID.MatchString(id) {
		return Result{}, UnknownProcess(id)
	}
	return c.result(ctx, "processes/"+id+"/stop", struct{}{}, slack)
}

// RunBash runs a command to its end. If ctx ends first, the command is stopped.
func (c *Client) RunBash(ctx context.Context, req RunBashRequest) (Result, error) {
	return c.result(ctx, "run_bash", req, timeout(req.TimeoutMS))
}

// RunPython is RunBash for Python code.
func (c *Client) RunPython(ctx context.Context, req RunPythonRequest) (Result, error) {
	return c.result(ctx, "run_python", req, timeout(req.TimeoutMS))
}

// Processes lists the processes that have an id.
func (c *Client) Processes(ctx context.Context) (ProcessList, error) {
	var list ProcessList
	if err := c.call(ctx, "processes", nil, slack, maxSmall, &list); err != nil {
		return ProcessList{}, err
	}
	if len(list.Processes) > MaxProcesses {
		return ProcessList{}, badReply("too many processes")
	}
	checked := make([]Process, 0, len(list.Processes))
	for _, p := range list.Processes {
		if !processID.MatchString(p.ProcessID) || p.WallTimeMS < 0 {
			return ProcessList{}, badReply("an impossible process")
		}
		p.Command = printable(p.Command)
		checked = append(checked, p)
	}
	return ProcessList{Processes: checked}, nil
}

// Busy reports whether any command is running; see Activity.
func (c *Client) Busy(ctx context.Context) (bool, error) {
	var a Activity
	err := c.call(ctx, "activity", nil, slack, maxSmall, &a)
	return a.Busy, err
}

func yield(ms *int64, usual time.Duration) time.Duration {
	if ms == nil {
		return usual + slack
	}
	return time.Duration(min(max(*ms, 0), MaxYield.Milliseconds()))*time.Millisecond + slack
}

func timeout(ms int64) time.Duration {
	if ms <= 0 || ms > MaxTimeout.Milliseconds() {
		return MaxTimeout + slack
	}
	return time.Duration(ms)*time.Millisecond + slack
}

func (c *Client) result(ctx context.Context, path string, req any, limit time.Duration) (Result, error) {
	var r Result
	if err := c.call(ctx, path, req, limit, maxResult, &r); err != nil {
		return Result{}, err
	}
	count := utf8.RuneCountInString
	if !r.valid() || r.DroppedBytes < 0 || max(count(r.Output), count(r.Stdout)+count(r.Stderr)) > MaxUnread {
		return Result{}, badReply("an impossible result")
	}
	return r, nil
}

func (s Status) valid() bool {
	if s.ExitCode == nil {
		return s.WallTimeMS >= 0 && processID.MatchString(s.ProcessID)
	}
	return s.WallTimeMS >= 0 && s.ProcessID == "" && *s.ExitCode >= 0 && *s.ExitCode <= 255
}

func (c *Client) call(parent context.Context, path string, req any, limit time.Duration, size int64, reply any) error {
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
		return blame(parent, unreachable(err.Error()))
	case int64(len(data)) > size:
		return badReply("too long a reply")
	case json.Unmarshal(data, reply) != nil:
		return badReply("malformed JSON")
	}
	return nil
}

// open posts req, or gets if that is nil, and returns the body of a 200.
func (c *Client) open(ctx context.Context, path string, req any) (io.ReadCloser, error) {
	method, body := http.MethodGet, new(bytes.Buffer)
	if req != nil {
		method = http.MethodPost
		encoder := json.NewEncoder(body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(req); err != nil {
			return nil, err
		}
	}
	if body.Len() > MaxRequest {
		return nil, Errorf(CodeInvalid, "the request is over %d MiB; upload large content as a file", MaxRequest>>20)
	}
	r, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	resp, err := c.rt.RoundTrip(r)
	if err != nil {
		return nil, unreachable(err.Error())
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	return nil, refusal(resp)
}

func refusal(resp *http.Response) error {
	var e Error
	// The body of a 101 is the bare connection, which no deadline covers.
	if resp.StatusCode >= http.StatusBadRequest {
		_ = json.NewDecoder(io.LimitReader(resp.Body, maxSmall)).Decode(&e) // the status will do
	}
	summary := strings.TrimSuffix(fmt.Sprintf("status %d: %s", resp.StatusCode, printable(e.Message)), ": ")
	switch {
	case resp.StatusCode >= http.StatusBadGateway && resp.StatusCode <= http.StatusGatewayTimeout:
		return unreachable(summary)
	case statuses[e.Code] == resp.StatusCode && e.Message != "":
		return &Error{Code: e.Code, Message: printable(e.Message)}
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

func unreachable(why string) error { return fmt.Errorf("%w: %s", agent.ErrUnreachable, printable(why)) }

func badReply(what string) error { return Errorf(CodeBadReply, "the sandbox's agent sent %s", what) }

func printable(s string) string { return text.Clip(text.Plain(text.Clip(s, maxMessage)), maxMessage) }
