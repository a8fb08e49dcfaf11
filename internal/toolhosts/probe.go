package toolhosts

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/config/preset"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox"
	"sallyport/internal/spec"
	"sallyport/internal/store"
	"sallyport/internal/version"
)

// toolTimeout is how long an image's tool has to name its registries.
const toolTimeout = 30 * time.Second

// question is everything that a tool's answer depends on.
type question struct {
	Version  string
	Image    string // by content; empty if that is unknown
	Defaults agentproto.Defaults
	Tool     preset.Name
	Env      []string
}

func (q question) cacheKey() string {
	encoded, _ := json.Marshal(q) // it holds only strings and numbers
	return fmt.Sprintf("preset %x", sha256.Sum256(encoded))
}

// ask returns the answers of the sandbox's unasked tools, from the cache or from a probe.
func (f *Finder) ask(ctx context.Context, s *sandbox.Sandbox) (answers, error) {
	questions, err := questionsFor(ctx, s)
	found := answers{}
	questions = f.answerFromCache(questions, found)
	if len(questions) == 0 {
		return found, err
	}
	select {
	case f.probing <- struct{}{}:
		defer func() { <-f.probing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	questions = f.answerFromCache(questions, found)
	if len(questions) == 0 {
		return found, nil
	}
	return found, f.probe(ctx, s.Stored().Spec, questions, found)
}

func questionsFor(ctx context.Context, s *sandbox.Sandbox) (all []question, err error) {
	defaults, err := s.ConfiguredDefaults()
	if err != nil {
		return nil, err
	}
	// The user matters, since a home may hold settings.
	q := question{Version: version.Version, Defaults: agentproto.Defaults{User: defaults.User, Caller: defaults.Caller}}
	q.Defaults.Setup.ImageUser = defaults.Setup.ImageUser
	if q.Image, err = s.ImageID(ctx); err != nil {
		return nil, err
	}
	stored := s.Stored()
	if q.Image == stored.Spec.Config.Image && !strings.Contains(q.Image, "sha256:") { // a pod's may be known only by its tag
		q.Image = ""
	}
	var env []string
	for _, key := range slices.Sorted(maps.Keys(stored.Spec.Config.Environment)) {
		env = append(env, key+"="+stored.Spec.Config.Environment[key])
	}
	for _, q.Tool = range unasked(stored) {
		q.Env = q.Tool.Environment(slices.Concat(env, defaults.Env))
		all = append(all, q)
	}
	return all, nil
}

// answerFromCache adds cached answers to found, and returns the questions that have none.
func (f *Finder) answerFromCache(questions []question, found answers) []question {
	return slices.DeleteFunc(questions, func(q question) bool {
		var answer store.Tool
		cached, ok := f.fleet.State.Cached(q.cacheKey())
		if !ok || json.Unmarshal(cached, &answer) != nil {
			return false
		}
		found[q.Tool] = answer
		return true
	})
}

// probe asks in a throwaway sandbox of the same image.
func (f *Finder) probe(ctx context.Context, wanted spec.Spec, questions []question, found answers) error {
	probe, err := f.fleet.CreateUnlisted(ctx, "preset", probeSpec(wanted, questions[0].Image), &questions[0].Defaults)
	if err != nil {
		return err
	}
	defer probe.Remove(sandbox.Unused) //nolint:errcheck // the fleet tries again
	for _, q := range questions {
		answer, err := askTool(ctx, probe, q)
		if err != nil {
			return err
		}
		found[q.Tool] = answer
		if encoded, err := json.Marshal(answer); err == nil && q.Image != "" && answer.Failure == "" {
			_ = f.fleet.State.Cache(q.cacheKey(), encoded) // else it is asked again
		}
	}
	return nil
}

// probeSpec names what a probe takes from s, so that it gets nothing else: no way
// out, no mounts, no variables and no secrets.
func probeSpec(s spec.Spec, image string) spec.Spec {
	c, from := config.Default().Sandbox, s.Config
	c.Runtime, c.Image, c.Profile = from.Runtime, cmp.Or(image, from.Image), config.ProfilePlain
	c.ContainerPrefix, c.Resources, c.Seccomp, c.Isolation = from.ContainerPrefix, from.Resources, from.Seccomp, from.Isolation
	c.Network.Spec = allowlist.Spec{Mode: allowlist.Isolated}
	c.Network.Uplink, c.Network.ProxyImage, c.Network.DNSServers = from.Network.Uplink, from.Network.ProxyImage, from.Network.DNSServers
	c.Kubernetes = runtime.Pod{Template: from.Kubernetes.Template, HostUsers: from.Kubernetes.HostUsers}
	if c.Runtime == catalog.Kubernetes { // it runs none of the image's own command, so no registry is asked for that
		c.Kubernetes.Images = []runtime.ImageSettings{{Name: c.Image}}
	}
	return spec.Spec{Config: c, ConfigPath: s.ConfigPath, Idle: true}
}

// askTool returns an error only for trouble that is not the tool's.
func askTool(ctx context.Context, probe *sandbox.Sandbox, q question) (store.Tool, error) {
	for _, args := range q.Tool.Commands() {
		// It does not run in the image's directory, where a project's settings may lie.
		command := agentproto.Command{ID: rand.Text(), Args: args, Env: q.Env, Dir: "/"}
		err := probe.RetryAgent(ctx, func() error { return probe.Agent().Start(ctx, command) })
		switch start, refused := errors.AsType[*agentproto.StartError](err); {
		case err == nil:
			return readAnswer(ctx, probe.Agent(), q.Tool, command.ID)
		case !refused:
			return store.Tool{}, err
		case start.Code != agentproto.CodeNotFound:
			return store.Tool{Failure: "it cannot be run"}, nil
		}
	}
	return store.Tool{Missing: true}, nil
}

func readAnswer(ctx context.Context, agent *agentclient.Client, tool preset.Name, command string) (answer store.Tool, err error) {
	bounded, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	from, to := io.Pipe()
	read := make(chan []byte)
	go func() {
		output, _ := io.ReadAll(io.LimitReader(from, preset.MaxOutput+1)) // the pipe has no error but its end
		cancel()
		_ = from.Close()
		read <- output
	}()
	code, err := agent.Attach(bounded, command, agentclient.Streams{Stdout: to})
	_ = to.Close()
	switch output := <-read; {
	case ctx.Err() != nil:
		return answer, ctx.Err()
	case len(output) > preset.MaxOutput:
		answer.Failure = "it printed too much"
	case err != nil:
		answer.Failure = fmt.Sprintf("it gave no answer within %v", toolTimeout)
	case code == agentproto.CodeNotFound: // from a script, or a shim with nothing behind it
		answer.Missing = true
	case code != 0:
		answer.Failure = fmt.Sprintf("it exited with code %d", code)
	default:
		registries, err := tool.Read(output)
		answer.Rules, answer.Skipped = registries.Rules, registries.Skipped
		if err != nil {
			answer.Failure = err.Error()
		}
	}
	return answer, nil
}
