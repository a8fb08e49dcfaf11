package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/config/preset"
	"sallyport/internal/runtime"
	"sallyport/internal/version"
)

// toolTimeout is how long an image's tool has to name its registries.
const toolTimeout = 30 * time.Second

// probing admits one probe at a time, so that sandboxes which start together share it.
var probing = make(chan struct{}, 1)

// question is everything that a tool's answer depends on.
type question struct {
	Version  string
	Image    string // by content; empty if that is unknown
	Defaults agentproto.Defaults
	Tool     preset.Name
	Env      []string
}

func (q question) key() string {
	encoded, _ := json.Marshal(q) // it holds only strings and numbers
	return fmt.Sprintf("preset %x", sha256.Sum256(encoded))
}

// readTools returns the answers of the document's unread tools, from the cache or a probe.
func (f *Fleet) readTools(ctx context.Context, d document) (readings, error) {
	questions, err := f.questions(ctx, d)
	found := readings{}
	if questions = f.recall(questions, found); len(questions) > 0 {
		err = f.probe(ctx, d, questions, found)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot ask the image for the hosts of its presets: %w", err)
	}
	return found, nil
}

func (f *Fleet) questions(ctx context.Context, d document) (all []question, err error) {
	if len(d.unread()) == 0 {
		return nil, nil
	}
	p, err := d.program(false)
	if err != nil {
		return nil, err
	}
	// The user matters, since a home may hold settings.
	q := question{Version: version.Version, Defaults: agentproto.Defaults{User: p.defaults.User, Caller: p.defaults.Caller}}
	if q.Image, err = f.runtimeFor(d.Spec).ImageID(ctx, d.Instance); err != nil {
		return nil, err
	}
	var env []string
	for _, key := range slices.Sorted(maps.Keys(d.Spec.Config.Environment)) {
		env = append(env, key+"="+d.Spec.Config.Environment[key])
	}
	for _, q.Tool = range d.unread() {
		q.Env = q.Tool.Environment(slices.Concat(env, p.defaults.Env))
		all = append(all, q)
	}
	return all, nil
}

// recall adds cached answers to found, and returns the questions that have none.
func (f *Fleet) recall(questions []question, found readings) []question {
	return slices.DeleteFunc(questions, func(q question) bool {
		var r reading
		stored, ok := f.State.Cached(q.key())
		if ok = ok && json.Unmarshal(stored, &r) == nil; ok {
			found[q.Tool] = r
		}
		return ok
	})
}

// probe asks in a throwaway sandbox of d's image.
func (f *Fleet) probe(ctx context.Context, d document, questions []question, found readings) error {
	select {
	case probing <- struct{}{}:
		defer func() { <-probing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if questions = f.recall(questions, found); len(questions) == 0 {
		return nil
	}
	b := newBox(f, f.newDocument("preset-"+randomName(8), probeSpec(d.Spec, questions[0].Image)))
	// As a spare that is taken and never ready, it is not stored, listed, offered or swept.
	b.doc.spare, b.taken, b.booting = true, true, phaseCreating
	b.op.Lock()
	defer b.op.Unlock()
	f.update(func() { f.spares = append(f.spares, b) })
	defer b.discard()
	if _, err := b.runtime.Create(ctx, b.plan(), func(runtime.Progress) {}); err != nil {
		return err
	}
	if err := b.launch(ctx, program{defaults: questions[0].Defaults}); err != nil {
		return err
	}
	for _, q := range questions {
		r, err := b.askTool(ctx, q)
		if err != nil {
			return err
		}
		found[q.Tool] = r
		if encoded, err := json.Marshal(r); err == nil && q.Image != "" && r.Failure == "" {
			_ = f.State.Cache(q.key(), encoded) // or it is asked again
		}
	}
	return nil
}

// probeSpec names what a probe takes from s, so that it gets nothing else: no way
// out, no mounts, no variables and no secrets.
func probeSpec(s Spec, image string) Spec {
	c, from := config.Default().Sandbox, s.Config
	c.Image, c.Profile, c.ContainerPrefix, c.Resources, c.Seccomp = from.Image, config.ProfilePlain, from.ContainerPrefix, from.Resources, from.Seccomp
	c.Network.Spec = allowlist.Spec{Mode: allowlist.Isolated}
	c.Network.Uplink, c.Network.ProxyImage, c.Network.DNSServers = from.Network.Uplink, from.Network.ProxyImage, from.Network.DNSServers
	c.Runtime = from.Runtime
	if image != "" {
		c.Image = image
	}
	return Spec{Config: c, ConfigPath: s.ConfigPath, Idle: true}
}

// askTool returns an error only for trouble that is not the tool's.
func (b *box) askTool(ctx context.Context, q question) (reading, error) {
	for _, args := range q.Tool.Commands() {
		// Not in the image's directory, where a project's settings may lie.
		command := agentproto.Command{ID: randomName(12), Args: args, Env: q.Env, Dir: "/"}
		err := b.tellAgent(ctx, func() error { return b.agent.Start(ctx, command) })
		switch start, refused := errors.AsType[*agentproto.StartError](err); {
		case err == nil:
			return b.hearTool(ctx, q.Tool, command.ID)
		case !refused:
			return reading{}, err
		case start.Code != agentproto.CodeNotFound:
			return reading{Failure: "it cannot be run"}, nil
		}
	}
	return reading{Missing: true}, nil
}

func (b *box) hearTool(ctx context.Context, tool preset.Name, command string) (r reading, err error) {
	bounded, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	from, to := io.Pipe()
	heard := make(chan []byte)
	go func() {
		output, _ := io.ReadAll(io.LimitReader(from, preset.MaxOutput+1)) // the pipe only ends
		cancel()
		_ = from.Close()
		heard <- output
	}()
	code, err := b.agent.Attach(bounded, command, agentclient.Streams{Stdout: to})
	_ = to.Close()
	switch output := <-heard; {
	case ctx.Err() != nil:
		return r, ctx.Err()
	case len(output) > preset.MaxOutput:
		r.Failure = "it printed too much"
	case err != nil:
		r.Failure = fmt.Sprintf("it gave no answer within %v", toolTimeout)
	case code != 0:
		r.Failure = fmt.Sprintf("it exited with code %d", code)
	default:
		if r.Registries, err = tool.Read(output); err != nil {
			r.Failure = err.Error()
		}
	}
	return r, nil
}
