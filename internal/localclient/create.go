package localclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"sallyport/api"
	"sallyport/client"
	"sallyport/internal/localapi"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
	"sallyport/internal/wait"
)

// CreateError is the daemon's report that it could not make a sandbox.
type CreateError struct{ localapi.Failure }

func (e *CreateError) Error() string { return e.Failure.Error }

// Stream carries one sandbox's events. The daemon removes a foreground sandbox that has
// no open Stream and no process in KeepAlive, so the sandbox goes even if this one is killed.
type Stream struct {
	io.Closer
	decoder *json.Decoder
}

func (c *Client) openStream(ctx context.Context, path string, request any) (*Stream, error) {
	body, err := c.Stream(ctx, http.MethodPost, path, request)
	if err != nil {
		return nil, err
	}
	return &Stream{body, json.NewDecoder(body)}, nil
}

func (s *Stream) next() (event api.Event, err error) {
	err = s.decoder.Decode(&event)
	return event, err
}

// bodyOf decodes one of localapi's events, whose types package api does not know.
func bodyOf[T any](event api.Event) (body T) {
	raw, _ := event.Body.(json.RawMessage)
	_ = json.Unmarshal(raw, &body) // it is from our own daemon
	return body
}

// Create makes a sandbox, with a random id if id is empty. The stream lasts until it is
// closed or ctx ends. If ctx ends during the creation, the daemon undoes it.
// With again, it runs the sandbox id again instead.
func (c *Client) Create(ctx context.Context, id string, wanted spec.Spec, again *localapi.Again, progress func(localapi.Progress)) (api.Sandbox, *Stream, error) {
	r := localapi.CreateRequest{ID: id, Spec: wanted, Values: secret.Pack(wanted.Config.Secrets), Seed: wanted.Seed, Again: again}
	r.Cluster, _ = c.cluster.Load().(string)
	stream, err := c.openStream(ctx, "/local/sandboxes", r)
	if err != nil {
		return api.Sandbox{}, nil, err
	}
	for err == nil {
		var event api.Event
		event, err = stream.next()
		switch {
		case err != nil:
			err = fmt.Errorf("the daemon stopped while it made the sandbox (%w); see %s", err, c.Home.Messages())
		case event.Type == localapi.EventProgress:
			progress(bodyOf[localapi.Progress](event))
		case event.Type == localapi.EventCreated:
			return bodyOf[api.Sandbox](event), stream, nil
		case event.Type == localapi.EventFailed:
			err = &CreateError{bodyOf[localapi.Failure](event)}
		}
	}
	_ = stream.Close()
	return api.Sandbox{}, nil, err
}

// KeepAlive passes the events of a foreground sandbox to handle. When the stream breaks it
// opens another, starting a daemon if need be, until ctx ends or the sandbox is gone.
func (c *Client) KeepAlive(ctx context.Context, s api.Sandbox, stream *Stream, handle func(api.Event)) {
	if release, err := c.Home.Own(s.Instance); err == nil { // else only the stream holds it
		defer release()
	}
	for stream != nil {
		for event, err := stream.next(); err == nil; event, err = stream.next() {
			handle(event)
		}
		_ = stream.Close()
		stream = c.reopenStream(ctx, s)
	}
}

// reopenStream returns nil if it gives up.
func (c *Client) reopenStream(ctx context.Context, s api.Sandbox) *Stream {
	for ctx.Err() == nil {
		if c.Reconnect(ctx) != nil {
			wait.Sleep(ctx, time.Second)
			continue
		}
		stream, err := c.openStream(ctx, "/local/sandboxes/"+instancePath(s)+"/own", nil)
		if client.StatusOf(err) == http.StatusNotFound {
			return nil
		}
		time.Sleep(100 * time.Millisecond) // even after a success, since that stream may end at once
		if err == nil {
			return stream
		}
	}
	return nil
}

// ExplainExit returns a sandbox whose main command has ended with code, with the cause if there was one.
func (c *Client) ExplainExit(ctx context.Context, s api.Sandbox, code int) (ended api.Sandbox, err error) {
	err = c.Call(ctx, http.MethodPost, "/local/sandboxes/"+instancePath(s)+"/exit", code, &ended)
	return ended, err
}

// Discard removes a sandbox that this command made, even if the daemon has stopped since.
func (c *Client) Discard(ctx context.Context, s api.Sandbox) error {
	path := "/local/sandboxes/" + instancePath(s)
	if s.ExitCode != nil { // the removal may overtake the daemon's own word of the exit
		path += fmt.Sprint("?exit=", *s.ExitCode)
	}
	remove := func() error { return c.Call(ctx, http.MethodDelete, path, nil, nil) }
	err := remove()
	if errors.Is(err, client.ErrUnreachable) || client.StatusOf(err) == http.StatusServiceUnavailable {
		if err = c.Reconnect(ctx); err == nil {
			err = remove()
		}
	}
	if err != nil {
		return fmt.Errorf("cannot remove the sandbox %s: %w", s.ID, err)
	}
	return nil
}
