package agentclient

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentclient/bounded"
	"sallyport/internal/agentproto"
	"sallyport/internal/quota"
)

// endWait is how long the end of a stream's reply may take to follow its exit event.
const endWait = 100 * time.Millisecond

// maxEvent allows for a process's unread output and a large pipe's worth more, at six
// bytes of JSON for each byte.
const maxEvent = 6*2*commands.MaxUnread + smallCommandReply

// ExecStream starts a command, ignoring its yield time, and gives handle every event
// up to EventExit. The command waits for a slow handle, so no output is dropped.
//
// If ctx ends or handle fails, the command runs on under the id from EventStart.
// Write and Stop work meanwhile, but leave the output to the stream.
func (c *Commands) ExecStream(ctx context.Context, req commands.ExecRequest, handle func(commands.Event) error) error {
	return c.stream(ctx, bounded.Request{Method: http.MethodPost, Route: "exec/stream", Body: req}, handle)
}

// Stream is ExecStream for a process that has started, from its first unread output.
func (c *Commands) Stream(ctx context.Context, id string, handle func(commands.Event) error) error {
	if !agentproto.IsProcessID(id) {
		return agentproto.UnknownProcess(id)
	}
	return c.stream(ctx, bounded.Request{Method: http.MethodGet, Route: "processes/" + id + "/stream"}, handle)
}

// StreamFrom is Stream from some offsets on. It cuts any other stream of the process.
func (c *Commands) StreamFrom(ctx context.Context, id string, from commands.Offsets, handle func(commands.Event) error) error {
	if !agentproto.IsProcessID(id) {
		return agentproto.UnknownProcess(id)
	}
	if err := c.require(ctx, "a stream's offsets"); err != nil {
		return err
	}
	query := url.Values{"stdout_offset": {strconv.FormatInt(from.StdoutOffset, 10)}, "stderr_offset": {strconv.FormatInt(from.StderrOffset, 10)}}
	return c.stream(ctx, bounded.Request{Method: http.MethodGet, Route: "processes/" + id + "/stream", Query: query}, handle)
}

func (c *Commands) stream(parent context.Context, r bounded.Request, handle func(commands.Event) error) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	silence := time.AfterFunc(commands.Heartbeat+replyGrace, cancel)
	defer silence.Stop()
	resp, err := c.open(ctx, r)
	if err != nil {
		return processError(parent, err, "")
	}
	defer resp.Body.Close()

	lines := bufio.NewReaderSize(resp.Body, 32<<10)
	for first := true; ; first = false {
		line, err := quota.Reply.ReadLine(ctx, lines, quota.Source{Limit: maxEvent, MaxValues: maxCommandValues, Interrupt: cancel})
		if errors.Is(err, quota.ErrTooLong) || errors.Is(err, quota.ErrManyValues) {
			return badReply("too long an event")
		} else if err != nil {
			return cmp.Or(parent.Err(), unreachable("the stream ended before the command did"))
		}
		silence.Stop()
		e, ok := parseEvent(line)
		if !ok || first != (e.Type == commands.EventStart) {
			return badReply("an impossible event")
		}
		if err := handle(e); err != nil {
			return err
		} else if e.Type == commands.EventExit {
			silence.Reset(endWait)
			_, _ = lines.Peek(1) // a connection is used again only if its reply was read to the end
			return nil
		}
		quota.Reply.Release(ctx)
		silence.Reset(commands.Heartbeat + replyGrace)
	}
}

// parseEvent keeps only the fields that belong to the event's type.
func parseEvent(line []byte) (commands.Event, bool) {
	var e commands.Event
	if json.Unmarshal(line, &e) != nil || min(e.StdoutOffset, e.StderrOffset) < 0 {
		return commands.Event{}, false
	}
	switch e.Type {
	case commands.EventStart:
		return commands.Event{Type: e.Type, Offsets: e.Offsets, ProcessID: e.ProcessID, Encoding: e.Encoding},
			agentproto.IsProcessID(e.ProcessID) && validEncoding(e.Encoding)
	case commands.EventStdout, commands.EventStderr:
		return commands.Event{Type: e.Type, Offsets: e.Offsets, Data: e.Data, DroppedBytes: e.DroppedBytes}, e.DroppedBytes >= 0
	case commands.EventHeartbeat:
		return commands.Event{Type: e.Type, Offsets: e.Offsets}, true
	case commands.EventExit:
		return commands.Event{Type: e.Type, Offsets: e.Offsets, ExitCode: e.ExitCode, TimedOut: e.TimedOut, WallTimeMS: e.WallTimeMS},
			validStatus(commands.Status{ExitCode: e.ExitCode, WallTimeMS: e.WallTimeMS})
	}
	return commands.Event{}, false
}
