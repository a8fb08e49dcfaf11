package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"sallyport/api"
	"sallyport/api/files"
)

// Options say what a Box does for as long as it is open.
type Options struct {
	// Keep lets a new sandbox outlast Close and this process.
	Keep bool
	// OnPrompt decides about a connection or request that no rule covers, which is held meanwhile.
	// Only the admin may set it.
	OnPrompt Decider
	// OnReview decides about a paused upload, a git push or a hosted tool. These never go to
	// OnPrompt, where a test of the host alone would let them through.
	OnReview Decider
	// Logger hears of what fails in the background. The default is slog.Default().
	Logger *slog.Logger
}

// Box is a sandbox in use. It has the routes of its Sandbox, except that Start starts a command and
// Files reaches the whole sandbox. It is safe for concurrent use, and must be closed.
type Box struct {
	*Sandbox
	created bool
	kept    atomic.Bool
	log     *slog.Logger
	open    context.Context // ends with Close
	end     context.CancelFunc
	watcher sync.WaitGroup
	close   func() error
}

// Open makes a sandbox that is tied to this process: unless o.Keep is set it goes on Close, or a few
// seconds after a crash. A sandbox that has req.ID already is used instead, and Close leaves it.
// ctx bounds only the opening.
func (c *Client) Open(ctx context.Context, req api.CreateRequest, o Options) (*Box, error) {
	req.Tied = !o.Keep
	if req.ID != "" && req.Tied {
		// A daemon refuses to tie a sandbox that was kept.
		existing, err := c.Sandbox(req.ID).Describe(ctx)
		req.Tied = err != nil || existing.Tied
	}
	info, created, err := c.create(ctx, req)
	if unset, ok := errors.AsType[variablesError](err); ok && c.onSocket {
		// A daemon that was started on demand has none of this process's variables.
		variables := map[string]string{}
		for _, name := range unset.names {
			if value, ok := os.LookupEnv(name); ok {
				variables[name] = value
			}
		}
		maps.Copy(variables, req.Variables)
		req.Variables = variables
		info, created, err = c.create(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	return c.newBox(ctx, info, created, o)
}

// Attach uses a sandbox that exists. It does not tie it to this process, and Close leaves it.
func (c *Client) Attach(ctx context.Context, id string, o Options) (*Box, error) {
	info, err := c.Sandbox(id).Describe(ctx)
	if err != nil {
		return nil, err
	}
	return c.newBox(ctx, info, false, o)
}

// create is CreateSandbox, and says whether the sandbox is new.
func (c *Client) create(ctx context.Context, req api.CreateRequest) (info api.Sandbox, created bool, err error) {
	body, err := json.Marshal(req)
	if err != nil {
		return info, false, err
	}
	resp, err := c.send(ctx, http.MethodPost, withQuery("/v1/sandboxes", "client", c.snapshotOwner), bytes.NewReader(body))
	if err != nil {
		return info, false, err
	}
	defer resp.Body.Close()
	err = c.decode(resp.Body, &info)
	return info, resp.StatusCode == http.StatusCreated, err
}

func (c *Client) newBox(ctx context.Context, info api.Sandbox, created bool, o Options) (*Box, error) {
	b := &Box{Sandbox: c.Instance(info), created: created, log: cmp.Or(o.Logger, slog.Default()).With("sandbox", info.ID)}
	b.open, b.end = context.WithCancel(context.WithoutCancel(ctx))
	b.close = sync.OnceValue(func() (err error) {
		if b.created && !b.kept.Load() {
			err = cleanUp(b.open, b.Remove)
		}
		b.end()
		b.watcher.Wait()
		return err
	})
	tie := created && info.Tied
	if tie && c.onSocket { // so that a daemon which has restarted waits for this process while it is suspended
		if release, err := c.home.Own(info.Instance); err == nil { // else only the stream holds it
			context.AfterFunc(b.open, release)
		}
	}
	if err := b.watch(ctx, o, tie); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.kept.Store(o.Keep)
	return b, nil
}

// ID returns the sandbox's name, as 'launcher ls' shows it.
func (b *Box) ID() string { return b.id }

// Created reports whether Open made the sandbox, and did not find it.
func (b *Box) Created() bool { return b.created }

// Keep unties the sandbox, so that it outlasts Close and this process. Its expiry stays.
func (b *Box) Keep(ctx context.Context) error {
	err := retry(ctx, func(func()) error { return b.Untie(ctx) })
	if err == nil {
		b.kept.Store(true)
	}
	return err
}

// Close removes the sandbox, if Open made it and it is not kept. It also ends the forwards, and
// the contexts of the deciders. In a sandbox that stays, commands run on until their own contexts
// end. If the removal fails, the daemon removes the sandbox by itself.
func (b *Box) Close() error { return b.close() }

// Files returns the routes for all of the sandbox's files. Relative paths start at the workspace.
func (b *Box) Files() *Files { return b.Sandbox.Files().WithReach(files.ReachSandbox) }

// Traffic returns the sandbox's connections, requests, lookups and refused packets, oldest first.
// It has every connection that ended before the call. Where some may be missing, there is a
// record of the kind api.RecordGap.
func (b *Box) Traffic(ctx context.Context) ([]api.Record, error) {
	q := LogQuery{OldestFirst: true, Limit: api.MaxRecords, Kinds: []api.RecordKind{
		api.RecordConnection, api.RecordRequest, api.RecordLookup, api.RecordPackets, api.RecordGap,
	}}
	var all []api.Record
	for {
		var page api.RecordList
		err := retry(ctx, func(func()) (err error) {
			page, err = b.Log(ctx, q)
			return err
		})
		if err != nil {
			return nil, err
		}
		all = append(all, page.Records...)
		switch {
		case len(page.Records) == q.Limit:
			q.After = all[len(all)-1].ID
		case page.Incomplete:
			return append(all, api.Record{Kind: api.RecordGap, SandboxID: b.id, Time: time.Now(), Detail: "the latest records could not be fetched or stored"}), nil
		default:
			return all, nil
		}
	}
}
