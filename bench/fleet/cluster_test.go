//go:build linux

package fleet

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/internal/config"
	"sallyport/internal/control"
	"sallyport/internal/egress/dial"
	"sallyport/internal/pod"
	"sallyport/internal/runtime/kubernetes/kubetest"
	"sallyport/internal/runtime/kubernetes/podspec"
	"sallyport/internal/sidecar"
)

// simulation is a cluster whose pods each have the real sidecar, in this process and with no way
// out, and an agent that runs nothing.
type simulation struct {
	*kubetest.Server
	ctx   context.Context
	agent netip.AddrPort

	mu       sync.Mutex
	sidecars map[string]*sidecar.Sidecar // by sandbox
	sessions []time.Time                 // when each began
	others   int                         // the execs that were no session
}

func newSimulation(b *testing.B) *simulation {
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case strings.HasSuffix(r.URL.Path, "/activity"):
			_, _ = io.WriteString(w, "{}")
		case strings.HasSuffix(r.URL.Path, "/setup"):
			http.NotFound(w, r)
		default:
			w.WriteHeader(http.StatusNoContent)
		}
	}))
	b.Cleanup(agent.Close)
	s := &simulation{Server: kubetest.New(b), ctx: b.Context(), agent: netip.MustParseAddrPort(agent.Listener.Addr().String()), sidecars: map[string]*sidecar.Sidecar{}}
	s.SetHooks(kubetest.Hooks{Exec: s.exec})
	return s
}

func (s *simulation) writeKubeconfig(b *testing.B, home *lab.Home) string {
	c := s.Config()
	return home.WriteFile(b, "kubeconfig", fmt.Sprintf(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u, namespace: %s}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: u, user: {token: %s}}]
`, kubetest.Namespace, c.Host, home.WriteFile(b, "cluster.pem", string(c.CAData)), c.BearerToken))
}

func (s *simulation) exec(e kubetest.Exec) int {
	isSession := slices.Equal(e.Command, pod.BridgeArgs())
	s.mu.Lock()
	if isSession {
		s.sessions = append(s.sessions, time.Now())
	} else {
		s.others++
	}
	s.mu.Unlock()
	if isSession {
		_ = s.sidecarOf(podspec.Describe(s.Pod(e.Pod).ObjectMeta).ID).Serve(s.ctx, struct {
			io.ReadCloser
			io.Writer
		}{e.Stdin, e.Stdout})
	}
	return 0
}

func (s *simulation) sidecarOf(id string) *sidecar.Sidecar {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sidecars[id] == nil {
		s.sidecars[id] = sidecar.New(sidecar.Environment{
			Wiring:      control.WiringFor(config.Default().Sandbox.Network.Settings),
			Dial:        func(context.Context, netip.AddrPort) (dial.Conn, error) { return nil, syscall.ENETUNREACH },
			DialSandbox: func(ctx context.Context, _ uint16) (dial.Conn, error) { return dial.TCP(ctx, s.agent) },
			Own:         func(netip.AddrPort) bool { return false },
			Rejected:    func() (int64, error) { return 0, nil },
			Simulated:   true,
		})
	}
	return s.sidecars[id]
}

// lapsed counts the sidecars whose lease has run out.
func (s *simulation) lapsed() (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range s.sidecars {
		if one.Proxy.Gate.Lapsed() {
			count++
		}
	}
	return count
}

// sessionsSince returns how many sessions have begun since t, and the most in any one second.
func (s *simulation) sessionsSince(t time.Time) (count, peak int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, _ := slices.BinarySearchFunc(s.sessions, t, time.Time.Compare)
	times, oldest := s.sessions[first:], 0
	for i, began := range times {
		for began.Sub(times[oldest]) > time.Second {
			oldest++
		}
		peak = max(peak, i-oldest+1)
	}
	return len(times), peak
}

func (s *simulation) otherExecs() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.others
}
