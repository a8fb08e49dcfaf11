package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"sallyport/api"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/aio"
	"sallyport/internal/errkind"
	"sallyport/internal/link"
	"sallyport/internal/text"
	"sallyport/internal/wait"
)

// These host names tell the sandbox's transport which of its ports to dial.
const (
	agentHost = "sandbox"
	aioHost   = "aio"
)

const (
	// dialPatience is how long a dial waits for a sidecar that is being replaced.
	dialPatience = 5 * time.Second
	// leasedDialPatience is the same for a leased sidecar, until an attempt to reach it fails. It covers a
	// whole attempt, since a node is slow to open streams to all of its pods, as after a restart.
	leasedDialPatience = connectTimeout + dialPatience
)

func (s *Sandbox) initTransport() {
	s.transport = &http.Transport{
		DialContext:            s.dial,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    4,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
	}
	s.agent = agentclient.NewClient(s.transport, "http://"+agentHost, s.Stored().AgentToken)
}

// dial connects to a port in the sandbox, through its sidecar.
func (s *Sandbox) dial(ctx context.Context, _, address string) (net.Conn, error) {
	port := uint16(link.AgentPort)
	if strings.HasPrefix(address, aioHost+":") {
		port = aio.Port
	}
	began := time.Now()
	for {
		changed := s.Changed()
		if c := s.currentSession(); c.hasPolicy() {
			return c.Dial(ctx, port)
		}
		if !s.is(creating, restarting, running) {
			return nil, errkind.Unavailable.Errorf("the sandbox is not running")
		}
		s.hurry()
		why, patience := s.whyNoSession()
		select {
		case <-changed:
			continue
		case <-time.After(time.Until(began.Add(patience))):
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
		return nil, errkind.Unavailable.Errorf("%s", why)
	}
}

// whyNoSession explains the lack of a session, and says how long a dial should wait for one.
func (s *Sandbox) whyNoSession() (why string, patience time.Duration) {
	if !s.isLeased() {
		return "the sandbox's sidecar is being replaced", dialPatience
	}
	if failure := s.unreachable.Load(); failure != nil && *failure != nil {
		return (*failure).Error(), dialPatience
	}
	return "the sandbox's proxy has not answered yet; try again", leasedDialPatience
}

// CheckRunning returns an error, which says what to do, unless the sandbox can be used.
func (s *Sandbox) CheckRunning() error {
	if s.Info().State == api.StatePaused {
		s.CheckPaused(s.ctx)
	}
	switch info := s.Info(); {
	case s.is(removed):
		return NotFound(info.ID)
	case s.is(removing):
		return errkind.Gone.Errorf("the sandbox %s is being removed", info.ID)
	case info.State == api.StateStarting:
		return errkind.Unavailable.Errorf("the sandbox %s is still starting", info.ID)
	case info.State == api.StatePaused:
		return errkind.Unavailable.Errorf("the sandbox %s is paused; resume it with '%s unpause $(%[2]s ps -qf status=paused -f label=sallyport.instance=%s)'",
			info.ID, cmp.Or(s.runtime.Capabilities().Command, "docker"), info.Instance)
	case info.State != api.StateStopped:
		return nil
	case info.ExitCode == nil:
		return errkind.Gone.Codef(api.CodeSandboxStopped, "the sandbox %s is not running", info.ID)
	default:
		return s.errStopped(info)
	}
}

// Explain gives a failure to reach the agent the code of its cause, if the sandbox has
// stopped or been removed meanwhile. Any other error, and nil, is returned as it is.
func (s *Sandbox) Explain(err error) error {
	switch {
	case !errors.Is(err, agentproto.ErrUnreachable) && !errors.Is(err, agentproto.ErrGone):
	case s.is(removing, removed):
		return errkind.WithCode(api.CodeSandboxRemoved, err)
	case s.is(stopping, stopped):
		return errkind.WithCode(api.CodeSandboxStopped, err)
	}
	return err
}

// Agent returns the client of the sandbox's agent.
func (s *Sandbox) Agent() *agentclient.Client { return s.agent }

// RetryAgent repeats call for a few seconds while the agent is unreachable, since it may
// not be listening yet.
func (s *Sandbox) RetryAgent(ctx context.Context, call func() error) error {
	for pause := time.Millisecond; ; pause *= 2 {
		err := call()
		if !errors.Is(err, agentproto.ErrUnreachable) {
			return err
		}
		if pause > 4*time.Second || !wait.Sleep(ctx, pause) {
			return s.withOutput(err)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (rt roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return rt(r) }

// AgentTransport leads to every route of the agent, and adds its token. Only the admin's
// requests may use it. Replies are hostile.
func (s *Sandbox) AgentTransport() http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.URL.Host = agentHost
		agentproto.Authorize(r.Header, s.Stored().AgentToken)
		return s.transport.RoundTrip(r)
	})
}

// AIOTransport leads to AIO's server on an AIO image, and on any other to the agent's
// public routes. Replies are hostile.
func (s *Sandbox) AIOTransport() http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if s.isAIO() {
			r = r.Clone(r.Context())
			r.URL.Host = aioHost
			return s.transport.RoundTrip(r)
		}
		// The agent's other routes are the launcher's own, and the token opens them all.
		if !strings.HasPrefix(r.URL.Path, "/v1/") || slices.Contains(strings.Split(r.URL.Path, "/"), "..") {
			return nil, errkind.NotFound.Errorf("this sandbox is not an AIO image, so it serves only the routes under /v1/")
		}
		return s.AgentTransport().RoundTrip(r)
	})
}

// CheckHealth asks the sandbox's API, be it AIO's or the agent's, about itself.
func (s *Sandbox) CheckHealth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err := agentclient.NewClient(s.AIOTransport(), "http://"+agentHost, "").Health(ctx)
	if errors.Is(err, agentclient.ErrUnauthorized) && s.isAIO() {
		return nil // the user has turned AIO's own authentication on
	}
	return err
}

// SaysIdle reports whether the agent answers that it runs no command. No answer is no
// evidence. A hostile agent can keep its sandbox alive in this way, as traffic could.
func (s *Sandbox) SaysIdle() bool {
	ctx, cancel := context.WithTimeout(s.ctx, 5*time.Second)
	defer cancel()
	busy, err := s.agent.Commands().Busy(ctx)
	return err == nil && !busy
}

// withOutput adds what the sandbox and its sidecar last wrote to err.
func (s *Sandbox) withOutput(err error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	ofSandbox, ofSidecar := s.runtime.LastOutput(ctx, s.instance)
	for _, output := range [][2]string{{"sandbox", ofSandbox}, {"sidecar", ofSidecar}} {
		if lines := text.Lines(output[1]); strings.TrimSpace(lines) != "" {
			err = fmt.Errorf("%w\nthe %s's last output:\n  %s", err, output[0], strings.ReplaceAll(lines, "\n", "\n  "))
		}
	}
	return err
}
