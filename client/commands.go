package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"sallyport/api"
	"sallyport/api/commands"
)

// Exec starts a command and waits for its end, or for req.YieldMS. If the command is
// still running, the result has a ProcessID. A command that fails is not an error.
func (s *Sandbox) Exec(ctx context.Context, req commands.ExecRequest) (api.CommandResult, error) {
	return post[api.CommandResult](ctx, s, "/exec", req)
}

// RunBash runs a bash command to its end.
func (s *Sandbox) RunBash(ctx context.Context, req commands.RunBashRequest) (api.CommandResult, error) {
	return post[api.CommandResult](ctx, s, "/run_bash", req)
}

// RunPython runs Python code to its end.
func (s *Sandbox) RunPython(ctx context.Context, req commands.RunPythonRequest) (api.CommandResult, error) {
	return post[api.CommandResult](ctx, s, "/run_python", req)
}

// Processes returns the processes that are running, or whose last result is unread.
func (s *Sandbox) Processes(ctx context.Context) ([]commands.Process, error) {
	list, err := get[commands.ProcessList](ctx, s, "/processes")
	return list.Processes, err
}

// WriteStdin writes to a process, if req has input, and collects its new output.
func (s *Sandbox) WriteStdin(ctx context.Context, process string, req commands.WriteRequest) (api.CommandResult, error) {
	return post[api.CommandResult](ctx, s, "/processes/"+url.PathEscape(process)+"/stdin", req)
}

// StopProcess ends a process and all that it has started.
func (s *Sandbox) StopProcess(ctx context.Context, process string) (api.CommandResult, error) {
	return post[api.CommandResult](ctx, s, "/processes/"+url.PathEscape(process)+"/stop", nil)
}

// ExecStream starts a command and passes its events to handle. It returns nil only after the exit.
func (s *Sandbox) ExecStream(ctx context.Context, req commands.ExecRequest, handle func(api.CommandEvent) error) error {
	return s.stream(ctx, http.MethodPost, "/exec/stream", req, handle)
}

// StreamProcess is ExecStream for a process that has been started already.
func (s *Sandbox) StreamProcess(ctx context.Context, process string, handle func(api.CommandEvent) error) error {
	return s.stream(ctx, http.MethodGet, "/processes/"+url.PathEscape(process)+"/stream", nil, handle)
}

func (s *Sandbox) stream(ctx context.Context, method, route string, request any, handle func(api.CommandEvent) error) error {
	body, err := s.client.Stream(ctx, method, s.path(route), request)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, s.client.maxReply)
	for lines.Scan() {
		var event api.CommandEvent
		if err := json.Unmarshal(lines.Bytes(), &event); err != nil {
			return fmt.Errorf("the command's stream broke: %w", cmp.Or(lines.Err(), err))
		}
		if event.Type == api.CommandEventError {
			return &api.Error{Status: http.StatusBadGateway, Message: event.Error}
		}
		if err := handle(event); err != nil || event.Type == commands.EventExit {
			return err
		}
	}
	return fmt.Errorf("the command's stream broke: %w", cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}
