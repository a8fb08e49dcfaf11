package mcptools

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/api/files"
)

// fakeSandbox has commands that take a fixed time, and keeps the last request.
type fakeSandbox struct {
	Sandbox
	takes time.Duration
	last  any
}

func (f *fakeSandbox) run(ctx context.Context, request any, yieldMS *int64) (result api.CommandResult, err error) {
	f.last = request
	wait := f.takes
	if result.ExitCode = new(0); yieldMS != nil && *yieldMS < wait.Milliseconds() {
		wait, result.Status = time.Duration(*yieldMS)*time.Millisecond, commands.Status{ProcessID: "abc"}
	}
	result.Output = "so far"
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return result, ctx.Err()
}

func (f *fakeSandbox) Exec(ctx context.Context, r commands.ExecRequest) (api.CommandResult, error) {
	return f.run(ctx, r, r.YieldMS)
}

func (f *fakeSandbox) RunBash(ctx context.Context, r commands.RunBashRequest) (api.CommandResult, error) {
	return f.run(ctx, r, r.YieldMS)
}

func (f *fakeSandbox) RunPython(ctx context.Context, r commands.RunPythonRequest) (api.CommandResult, error) {
	return f.run(ctx, r, r.YieldMS)
}

func (f *fakeSandbox) Write(ctx context.Context, _ string, r commands.WriteRequest) (api.CommandResult, error) {
	return f.run(ctx, r, r.YieldMS)
}

func (*fakeSandbox) Files(context.Context) (Files, error) { return fakeFiles{}, nil }
func (*fakeSandbox) Limits() Limits                       { return Limits{} }
func (*fakeSandbox) Ended(context.Context) bool           { return false }
func (*fakeSandbox) Close()                               {}

// fakeFiles has an image of each type, named after it.
type fakeFiles struct{ Files }

func (fakeFiles) Image(_ context.Context, r files.Request) (files.Image, error) {
	return files.Image{MIMEType: "image/" + string(r.Path), Data: []byte("x")}, nil
}

// host writes its messages out, and reads JSON lines.
type host struct {
	*testing.T
	to   io.Writer
	from *bufio.Reader
}

// answer is a reply or a notification.
type answer struct {
	size   int
	ID     any
	Method string
	Params struct {
		ProgressToken any
		Progress      float64
	}
	Error  struct{ Message string }
	Result struct {
		IsError bool
		Content []struct{ Type, Text string }
		Tools   []struct {
			Name        string
			InputSchema map[string]any
		}
	}
}

// text is what a tool said, or why it did not run.
func (a answer) text() string {
	if len(a.Result.Content) == 0 {
		return "refused: " + a.Error.Message
	} else if a.Result.IsError {
		return "error: " + a.Result.Content[0].Text
	}
	return a.Result.Content[0].Text
}

func serve(t *testing.T, open Open) host {
	in, to := io.Pipe()
	from, out := io.Pipe()
	served := make(chan error)
	go func() { served <- Serve(context.WithoutCancel(t.Context()), "", open, in, out) }()
	t.Cleanup(func() {
		_ = to.Close()
		if err := <-served; err != nil {
			t.Errorf("the session ended with %v", err)
		}
	})
	h := host{t, to, bufio.NewReader(from)}
	h.ask(`{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}}`)
	return h
}

func serveSandbox(t *testing.T, sb Sandbox) host {
	return serve(t, func(context.Context) (Sandbox, error) { return sb, nil })
}

func (h host) line() []byte {
	h.Helper()
	line, err := h.from.ReadBytes('\n')
	if err != nil {
		h.Fatal(err)
	}
	return line
}

func (h host) next() answer {
	h.Helper()
	line := h.line()
	a := answer{size: len(line)}
	if err := json.Unmarshal(line, &a); err != nil {
		h.Fatalf("%v in %.200s", err, line)
	}
	return a
}

func (h host) send(message string) {
	h.Helper()
	if _, err := io.WriteString(h.to, message+"\n"); err != nil {
		h.Fatal(err)
	}
}

func (h host) ask(message string) answer {
	h.Helper()
	h.send(message)
	return h.next()
}

func callOf(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": %q, "arguments": %s}}`, tool, arguments)
}
