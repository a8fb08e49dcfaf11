package ports

import (
	"context"
	"errors"
	"slices"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
	"sallyport/internal/link"
	"sallyport/internal/sandbox"
)

// checkExposable refuses a port that clients may not reach.
func checkExposable(s *sandbox.Sandbox, port uint16) error {
	switch permitted := s.Stored().Spec.Config.Tools.ExposedPorts; {
	case port == 0 || port == link.AgentPort:
		return errkind.Invalid.Errorf("port %d cannot be exposed; give the one that your program listens on", port)
	case len(permitted) > 0 && !slices.Contains(permitted, port):
		return errkind.Invalid.Errorf("port %d is not in sandbox.exposed_ports, which has %v", port, permitted)
	}
	return nil
}

// Dial connects to a port that Expose would expose, and opens none on the host. ctx bounds only the opening.
func Dial(ctx context.Context, s *sandbox.Sandbox, port uint16) (agentclient.Conn, error) {
	if err := s.CheckRunning(); err != nil {
		return nil, err
	} else if err := checkExposable(s, port); err != nil {
		return nil, err
	}
	conn, err := s.Agent().Dial(ctx, port)
	if err != nil && !errors.Is(err, agentproto.ErrUnreachable) && !errors.Is(err, agentproto.ErrGone) {
		return nil, errkind.Unavailable.Errorf("%w", err) // the program may yet come to listen
	}
	return conn, err
}
