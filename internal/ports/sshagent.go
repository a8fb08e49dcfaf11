package ports

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"sallyport/internal/agentclient"
	"sallyport/internal/allowlist"
	"sallyport/internal/ports/sshagent"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/wait"
)

// Bounds on a sandbox's use of the ssh-agent. Past them it waits.
const (
	maxSSHClients = 64
	sshRate       = 100 // connections and requests a second
	sshBurst      = 500
)

// MakeSSHSocket has the agent make the socket of a forwarded ssh-agent, so that it exists
// before the first command does.
func (p *Ports) MakeSSHSocket(ctx context.Context, s *sandbox.Sandbox) error {
	if s.Stored().Spec.SSHAgent == "" {
		return nil
	}
	offer, err := s.Agent().OfferSSHAgent(ctx)
	if err == nil {
		_ = offer.Close()
	}
	return err
}

// ServeSSH serves that socket, if the sandbox has one, until ctx ends. It keeps one offer
// of a connection open in the sandbox.
func (p *Ports) ServeSSH(ctx context.Context, s *sandbox.Sandbox) {
	socket := s.Stored().Spec.SSHAgent
	if socket == "" {
		return
	}
	filter := &sshagent.Filter{
		Socket: socket, Pace: rate.NewLimiter(sshRate, sshBurst),
		Open:   func() bool { return s.Mode() != allowlist.Isolated },
		Report: func(e sshagent.Event) { p.fleet.Log.Event(s.ID(), sshRecord(e))() },
	}
	var clients sync.WaitGroup
	defer clients.Wait()
	room := make(chan struct{}, maxSSHClients)
	for pause := time.Millisecond; filter.Pace.Wait(ctx) == nil; {
		select {
		case room <- struct{}{}:
		case <-ctx.Done():
			return
		}
		client, err := acceptSSH(ctx, s.Agent())
		if err != nil { // at first the agent may not be listening yet
			<-room
			wait.Sleep(ctx, pause)
			pause = min(2*pause, time.Second/2)
			continue
		}
		clients.Go(func() {
			defer func() { <-room }()
			filter.Serve(ctx, client)
		})
	}
}

func acceptSSH(ctx context.Context, agent *agentclient.Client) (agentclient.Conn, error) {
	offer, err := agent.OfferSSHAgent(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = offer.Close() })()
	if err := offer.Accept(); err != nil {
		_ = offer.Close()
		return nil, err
	}
	return offer, nil
}

var sshOutcomes = map[sshagent.Outcome]record.Record{
	sshagent.Forbidden:   {Verdict: record.Deny, Reason: "ssh_agent_forbidden", Detail: "a sandbox may only list keys and sign"},
	sshagent.Suspended:   {Verdict: record.Deny, Reason: string(allowlist.ReasonIsolated), Detail: "the sandbox is isolated"},
	sshagent.Unreachable: {Verdict: record.Allow, Reason: "ssh_agent", Error: "agent_unreachable", Detail: "the agent that SSH_AUTH_SOCK named at the start does not answer"},
	sshagent.Declined:    {Verdict: record.Allow, Reason: "ssh_agent", Error: "agent_declined", Detail: "the agent did not sign"},
	sshagent.Done:        {Verdict: record.Allow, Reason: "ssh_agent"},
}

func sshRecord(e sshagent.Event) record.Record {
	r := sshOutcomes[e.Outcome]
	r.Kind, r.Host, r.Method, r.Path = record.Request, "ssh-agent", e.Request, e.Key
	return r
}
