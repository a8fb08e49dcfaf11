package agentclient

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"time"

	"sallyport/api/commands"
)

// maxEvent allows for a process's unread output and a large pipe's worth more, at six
// bytes of JSON for each byte.
const maxEvent = 6*2*commands.MaxUnread + maxSmall

// ExecStream starts a command, ignoring its yield time, and gives handle every event
// up to EventExit. The command waits for a slow handle, so no output is dropped.
//
// If ctx ends or handle fails, the command runs on under the id from EventStart.
// Write and Stop work meanwhile, but leave the output to the stream.
func (c *Commands) ExecStream(ctx context.Context, req commands.ExecRequest, handle func(commands.Event) error) error {
	return c.stream(ctx, "exec/stream", req, handle)
}

// Stream is ExecStream for a process that has started, from its first unread output.
func (c *Commands) Stream(ctx context.Context, id string, handle func(commands.Event) error) error {
	if !commands.IsProcessID(id) {
		return commands.UnknownProcess(id)
	}
	return c.stream(ctx, "processes/"+id+"/stream", nil, handle)
}

func (c *Commands) stream(parent context.Context, path string, req any, handle func(commands.Event) error) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	silence := time.AfterFunc(commands.Heartbeat+slack, cancel)
	defer silence.Stop()
	body, err := c.open(ctx, path, req)
	if err != nil {
		return blame(parent, err)
	}
	defer body.Close()

	lines := bufio.NewScanner(body)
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
		silence.Reset(commands.Heartbeat + slack)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return badReply("too long an event")
	}
	return blame(parent, commandUnreachable("the stream ended before the command did"))
}

// parseEvent keeps only the fields that belong to the event's type.
func parseEvent(line []byte) (commands.Event, bool) {
	var e commands.Event
	if json.Unmarshal(line, &e) != nil {
		return commands.Event{}, false
	}
	switch e.Type {
	case commands.EventStart:
		return commands.Event{Type: e.Type, ProcessID: e.ProcessID}, commands.IsProcessID(e.ProcessID)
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
