package agentclient

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentclient/bounded"
	"sallyport/internal/agentproto"
)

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

func (c *Commands) stream(parent context.Context, r bounded.Request, handle func(commands.Event) error) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	silence := time.AfterFunc(commands.Heartbeat+replyGrace, cancel)
	defer silence.Stop()
	resp, err := c.endpoint.Open(ctx, r)
	if err != nil {
		return commandError(parent, err)
	}
	defer resp.Body.Close()

	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, maxEvent)
	for first := true; lines.Scan(); first = false {
		silence.Stop()
		e, ok := parseEvent(lines.Bytes())
		if !ok && lines.Err() != nil {
			break // the line was cut short
		}
		if !ok || first != (e.Type == commands.EventStart) {
			return badReply("an impossible event")
		}
		if err := handle(e); err != nil || e.Type == commands.EventExit {
			return err
		}
		silence.Reset(commands.Heartbeat + replyGrace)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return badReply("too long an event")
	}
	return cmp.Or(parent.Err(), unreachable("the stream ended before the command did"))
}

// parseEvent keeps only the fields that belong to the event's type.
func parseEvent(line []byte) (commands.Event, bool) {
	var e commands.Event
	if json.Unmarshal(line, &e) != nil {
		return commands.Event{}, false
	}
	switch e.Type {
	case commands.EventStart:
		return commands.Event{Type: e.Type, ProcessID: e.ProcessID}, agentproto.IsProcessID(e.ProcessID)
	case commands.EventStdout, commands.EventStderr:
		return commands.Event{Type: e.Type, Data: e.Data, DroppedBytes: e.DroppedBytes}, e.DroppedBytes >= 0
	case commands.EventHeartbeat:
		return commands.Event{Type: e.Type}, true
	case commands.EventExit:
		return commands.Event{Type: e.Type, ExitCode: e.ExitCode, TimedOut: e.TimedOut, WallTimeMS: e.WallTimeMS},
			validStatus(commands.Status{ExitCode: e.ExitCode, WallTimeMS: e.WallTimeMS})
	}
	return commands.Event{}, false
}
