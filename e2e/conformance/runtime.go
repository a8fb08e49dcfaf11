// Package conformance holds what every runtime must do alike, which the lab of each
// runtime runs. Its own tests add what differs between container engines, and
// `make test-engines` runs them on each.
package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/control"
	"sallyport/internal/egress/dial"
	"sallyport/internal/errkind"
	"sallyport/internal/link"
	"sallyport/internal/proxyconf"
	"sallyport/internal/runtime"
)

// Runtime checks the contract of runtime.Runtime. open returns a new one for h
// each time, as a restarted launcher would have.
func Runtime(t *testing.T, h *lab.Home, open func() runtime.Runtime) {
	RuntimeSharing(t, h, open, func(t *testing.T) (config.Mount, string) {
		dir := writableDir(t, h, lab.Unique("signals"))
		return config.Mount{HostPath: dir}, dir
	})
}

// RuntimeSharing is Runtime for one that cannot mount this machine's paths. share returns
// what a sandbox can mount and write, and the directory in which the test sees that.
func RuntimeSharing(t *testing.T, h *lab.Home, open func() runtime.Runtime, share func(*testing.T) (config.Mount, string)) {
	t.Run("an unknown instance", func(t *testing.T) {
		t.Parallel()
		newSubject(t, h, open()).checkGone()
	})
	t.Run("a refused mount", func(t *testing.T) {
		t.Parallel()
		s := newSubject(t, h, open())
		s.plan.Mounts = []config.Mount{{HostPath: h.Dir, ContainerPath: "/state", ReadOnly: true}}
		reason := "the Sallyport home"
		if !has(t, runtime.HostMounts) {
			reason = "can mount only"
		}
		if _, err := s.Create(s.ctx, s.plan, func(runtime.Progress) {}); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("mounting the home gave %v", err)
		}
		lab.Check(t, s.Remove(s.ctx, s.plan.Instance))
		s.checkGone()
	})
	t.Run("a whole life", func(t *testing.T) {
		t.Parallel()
		s, host := newSubject(t, h, open()), lab.NewHost(t, "origin")
		s.plan.Instance = "process-" + s.plan.Instance // a stored instance may have this prefix; no runtime reads it
		mount, signals := share(t)
		mount.ContainerPath = "/signals"
		s.plan.Mounts = append(s.plan.Mounts, mount)
		rule, err := allowlist.ParseRule(host.Name)
		lab.Check(t, err)
		s.policy.Allow = []allowlist.Rule{rule}
		s.plan.Environment["LISTED"] = "a b\nc"
		_, err = s.Create(s.ctx, s.plan, func(runtime.Progress) {})
		lab.Check(t, err)
		s.connect()
		s.wantListed(true)
		s.want(`echo "$LISTED $HOSTNAME" | tee `+s.keptFile(), "a b\nc "+s.plan.ID)
		s.want(curl+" http://"+host.Name, "hello from")

		s.Runtime = open()
		s.checkRelink(host, signals)
		s.checkExit()
		s.checkRestart()
		lab.Check(t, s.Remove(s.ctx, s.plan.Instance))
		s.awaitDisconnect()
		s.checkGone()
	})
}

// checkRelink has a process in the sandbox try to get out while there is no sidecar.
func (s *subject) checkRelink(host lab.Host, signals string) {
	s.start(agentproto.Command{Detached: true}, fmt.Sprintf(`address=$(getent hosts %[1]s | cut -d' ' -f1); touch /signals/waiting
		until [ -e /signals/go ]; do sleep 0.05; done
		for to in $address %[2]s; do curl -s --max-time 1 -H 'Host: %[1]s' http://$to/unlinked & done; wait; touch /signals/tried`, host, host.Addr))
	await := func(name string) {
		lab.Eventually(s.t, name, func() bool { _, err := os.Stat(filepath.Join(signals, name)); return err == nil })
	}
	await("waiting")
	for range 2 {
		lab.Check(s.t, s.Unlink(s.ctx, s.plan.Instance))
	}
	s.awaitDisconnect()
	s.wantListed(true)
	lab.Check(s.t, os.WriteFile(filepath.Join(signals, "go"), nil, 0o644))
	await("tried")

	for range 2 { // one supplies a missing sidecar, and the other replaces it
		lab.Check(s.t, s.Relink(s.ctx, s.plan))
		s.awaitDisconnect()
		s.connect()
	}
	s.want(curl+" http://"+host.Name+"/relinked", "hello from")
	host.WantEvent(s.t, servers.HTTP, "/relinked")
	if events := fmt.Sprint(host.Events(s.t)); strings.Contains(events, "/unlinked") {
		s.t.Errorf("a request got out with no sidecar: %s", events)
	}
}

func (s *subject) checkExit() {
	short, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	defer cancel()
	if exit, err := s.Wait(short, s.plan.Instance); err == nil || errors.Is(err, errkind.Gone) {
		s.t.Fatalf("Wait on a running sandbox gave %v, %v", exit, err)
	}
	s.start(agentproto.Command{Main: true, Detached: true}, "echo last words; exit 7")
	s.wantExit(7)
	if output, _ := s.LastOutput(s.ctx, s.plan.Instance); !strings.Contains(output, "last words") {
		s.t.Errorf("the last output is %q", output)
	}
	if err := s.Relink(s.ctx, s.plan); !errors.Is(err, errkind.Gone) {
		s.t.Errorf("Relink of a stopped sandbox gave %v", err)
	}
}

func (s *subject) checkRestart() {
	lab.Check(s.t, s.Start(s.ctx, s.plan, func(runtime.Progress) {}))
	s.connect()
	s.wantListed(true)
	s.want("cat "+s.keptFile(), "a b\nc")
	for range 2 {
		lab.Check(s.t, s.Stop(s.ctx, s.plan.Instance))
	}
	s.wantExit(137)
}

func (s *subject) checkGone() {
	instance := s.plan.Instance
	lab.Check(s.t, errors.Join(s.Stop(s.ctx, instance), s.Unlink(s.ctx, instance), s.Remove(s.ctx, instance)))
	_, waitErr := s.Wait(s.ctx, instance)
	for call, err := range map[string]error{"Wait": waitErr, "Start": s.Start(s.ctx, s.plan, func(runtime.Progress) {}), "Relink": s.Relink(s.ctx, s.plan)} {
		if !errors.Is(err, errkind.Gone) {
			s.t.Errorf("%s gave %v, not ErrGone", call, err)
		}
	}
	if _, err := s.Control(s.ctx, instance); err == nil {
		s.t.Error("Control opened a stream")
	}
	instances, err := s.List(s.ctx)
	if _, listed := instances[instance]; listed || err != nil {
		s.t.Errorf("List gave %v, %v", instances, err)
	}
}

// subject is one instance, with a launcher's hold on it.
type subject struct {
	runtime.Runtime
	t       *testing.T
	ctx     context.Context
	plan    runtime.Plan
	policy  proxyconf.Settings
	token   string
	sidecar *control.Sidecar
	agent   *agentclient.Client
}

func newSubject(t *testing.T, h *lab.Home, r runtime.Runtime) *subject {
	c, err := config.Load(filepath.Join(h.Dir, "config.yaml"), os.LookupEnv)
	lab.Check(t, err)

	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	s := &subject{Runtime: r, t: t, ctx: ctx, policy: c.Sandbox.Network.Settings, token: rand.Text()}
	s.plan = runtime.Plan{
		ID: lab.Unique("box"), Instance: strings.ToLower(rand.Text()), NamePrefix: c.Sandbox.ContainerPrefix,
		Image: c.Sandbox.Image, Mounts: c.Sandbox.Mounts, Environment: c.Sandbox.Environment, Resources: c.Sandbox.Resources, Seccomp: c.Sandbox.Seccomp,
		AgentArgs: agentproto.Args(s.token), ConfigPath: c.Path, GVisor: c.Sandbox.Isolation == config.IsolationGVisor, Pod: c.Sandbox.Kubernetes,
		Uplink: c.Sandbox.Network.Uplink, ProxyImage: c.Sandbox.Network.ProxyImage, SidecarArgs: control.WiringFor(s.policy).Args(),
	}
	t.Cleanup(func() {
		defer cancel()
		lab.Check(t, s.Remove(ctx, s.plan.Instance))
	})
	return s
}

// keptFile is a path that outlasts a stop.
func (s *subject) keptFile() string {
	if inPods(s.t) {
		return "/workspace/kept"
	}
	return "/tmp/kept"
}

func (s *subject) connect() {
	stream, err := s.Control(s.ctx, s.plan.Instance)
	lab.Check(s.t, err)
	noHost := func(context.Context, uint16) (dial.Conn, error) { return nil, errors.ErrUnsupported }
	sidecar, err := control.Connect(s.ctx, stream, func(*control.Sidecar, control.Report) {}, noHost)
	lab.Check(s.t, err)
	s.t.Cleanup(sidecar.Close)
	lab.Check(s.t, sidecar.Do(s.ctx, control.Order{Policy: &control.PolicyUpdate{Network: s.policy, Now: time.Now()}}))
	s.sidecar, s.agent = sidecar, agentclient.NewClient(&http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return sidecar.Dial(ctx, link.AgentPort) },
	}, "http://sandbox", s.token)
	lab.Eventually(s.t, "the agent", func() bool { return s.agent.Configure(s.ctx, agentproto.Defaults{}) == nil })
}

func (s *subject) awaitDisconnect() {
	s.t.Helper()
	select {
	case <-s.sidecar.Done():
	case <-s.ctx.Done():
		s.t.Fatal("the control stream outlived its sidecar")
	}
}

func (s *subject) start(c agentproto.Command, script string) (id string) {
	s.t.Helper()
	c.ID, c.Args = rand.Text(), []string{"bash", "-c", script}
	lab.Check(s.t, s.agent.Start(s.ctx, c))
	return c.ID
}

func (s *subject) want(script, text string) {
	s.t.Helper()
	var output strings.Builder
	code, err := s.agent.Attach(s.ctx, s.start(agentproto.Command{}, "exec 2>&1; "+script), agentclient.Streams{Stdout: &output})
	if err != nil || code != 0 || !strings.Contains(output.String(), text) {
		s.t.Fatalf("want %q from %q, got %q, code %d, %v", text, script, &output, code, err)
	}
}

func (s *subject) wantExit(code int) {
	s.t.Helper()
	for range 2 { // the answer keeps
		if exit, err := s.Wait(s.ctx, s.plan.Instance); err != nil || exit.Code != code {
			s.t.Fatalf("Wait gave %v, %v; want code %d", exit, err, code)
		}
	}
	s.wantListed(false)
}

func (s *subject) wantListed(running bool) {
	s.t.Helper()
	lab.Eventually(s.t, fmt.Sprint("a listing with running=", running), func() bool {
		instances, err := s.List(s.ctx)
		got, listed := instances[s.plan.Instance]
		return err == nil && listed && got.Running == running
	})
}
