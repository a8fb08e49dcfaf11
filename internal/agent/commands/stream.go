package commands

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"time"
)

// maxEvent allows for a process's unread output and a large pipe's worth more, at six
// bytes of JSON for each byte.
const maxEvent = 6*2*MaxUnread + maxSmall

// ExecStream starts a command, ignoring its yield time, and gives handle every event
// up to EventExit. The command waits for a slow handle, so no output is dropped.
//
// If ctx ends or handle fails, the command runs on under the id from EventStart.
// Write and Stop work meanwhile, but leave the output to the stream.
func (c *Client) ExecStream(ctx context.Context, req ExecRequest, handle func(Event) error) error {
	return c.stream(ctx, "exec/stream", req, handle)
}

// Stream is ExecStream for a process that has started, from its first unread output.
func (c *Client) Stream(ctx context.Context, id string, handle func(Event) error) error {
	if !processID.MatchString(id) {
		return UnknownProcess(id)
	}
	return c.stream(ctx, "processes/"+id+"/stream", nil, handle)
}

func (c *Client) stream(parent context.Context, path string, req any, handle func(Event) error) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	silence := time.AfterFunc(Heartbeat+slack, cancel)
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
		if !ok || first != (e.Type == EventStart) {
			return badReply("an impossible event")
		}
		if err := handle(e); err != nil || e.Type == EventExit {
			return err
		}
		silence.Reset(Heartbeat + slack)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return badReply("too long an event")
	}
	return blame(parent, unreachable("the stream ended before the command did"))
}

// parseEvent keeps only the fields that belong to the event's type.
func parseEvent(line []byte) (Event, bool) {
	var e Event
	if json.Unmarshal(line, &e) != nil {
		return Event{}, false
	}
	switch e.Type {
	case EventStart:
		return Event{Type: e.Type, ProcessID: e.ProcessID}, processID.MatchString(e.ProcessID)
	case EventStdout, EventStderr:
		return Event{Type: e.Type, Data: e.Data, DroppedBytes: e.DroppedBytes}, e.DroppedBytes >= 0
	case EventHeartbeat:
		return Event{Type: e.Type}, true
	case EventExit:
		return Event{Type: e.Type, ExitCode: e.ExitCode, TimedOut: e.TimedOut, WallTimeMS: e.WallTimeMS},
			Status{ExitCode: e.ExitCode, WallTimeMS: e.WallTimeMS}.valid()
	}
	return Event{}, false
}
