package sandbox

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/allowlist"
	"sallyport/internal/control"
	"sallyport/internal/ports/sshagent"
	"sallyport/internal/record"
)

// Bounds on a sandbox's use of the ssh-agent. Past them it waits.
const (
	maxSSHClients = 64
	sshRate       = 100 // connections and requests a second
	sshBurst      = 500
)

func sshAgentEnv(s Spec) []string {
	if s.SSHAgent == "" {
		return nil
	}
	return []string{"SSH_AUTH_SOCK=" + agentproto.SSHAgentSocket}
}

// forwardSSHAgent serves the sandbox's socket, if it has one, for as long as the
// session with this sidecar lasts. In a sandbox that is starting, the socket exists
// by the time it returns. The caller holds op.
func (b *box) forwardSSHAgent(ctx context.Context, sidecar *control.Sidecar) (err error) {
	if b.doc.Spec.SSHAgent == "" {
		return nil
	}
	if b.doc.Phase != phaseStarted {
		err = b.tellAgent(ctx, func() error {
			offer, err := b.agent.OfferSSHAgent(ctx)
			if err == nil {
				_ = offer.Close()
			}
			return err
		})
	}
	if err == nil {
		filter := &sshagent.Filter{Socket: b.doc.Spec.SSHAgent, Open: b.hasWayOut, Report: b.logSSH, Pace: rate.NewLimiter(sshRate, sshBurst)}
		b.fleet.workers.Go(func() { b.serveSSH(sidecar, filter) })
	}
	return err
}

// serveSSH keeps one offer open in the sandbox.
func (b *box) serveSSH(sidecar *control.Sidecar, filter *sshagent.Filter) {
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	go func() {
		<-sidecar.Done()
		cancel()
	}()
	room := make(chan struct{}, maxSSHClients)
	for filter.Pace.Wait(ctx) == nil {
		select {
		case room <- struct{}{}:
		case <-ctx.Done():
			return
		}
		client, err := b.acceptSSH(ctx)
		if err != nil {
			<-room
			sleep(ctx, time.Second/2)
			continue
		}
		b.fleet.workers.Go(func() {
			defer func() { <-room }()
			filter.Serve(ctx, client)
		})
	}
}

func (b *box) acceptSSH(ctx context.Context) (agentclient.Conn, error) {
	offer, err := b.agent.OfferSSHAgent(ctx)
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

func (b *box) hasWayOut() bool { return b.info().Mode != allowlist.Isolated }

var sshOutcomes = map[sshagent.Outcome]record.Record{
	sshagent.Forbidden:   {Verdict: record.Deny, Reason: "ssh_agent_forbidden", Detail: "a sandbox may only list keys and sign"},
	sshagent.Suspended:   {Verdict: record.Deny, Reason: string(allowlist.ReasonIsolated), Detail: "the sandbox is isolated"},
	sshagent.Unreachable: {Verdict: record.Allow, Reason: "ssh_agent", Error: "agent_unreachable", Detail: "the agent that SSH_AUTH_SOCK named at the start does not answer"},
	sshagent.Declined:    {Verdict: record.Allow, Reason: "ssh_agent", Error: "agent_declined", Detail: "the agent did not sign"},
	sshagent.Done:        {Verdict: record.Allow, Reason: "ssh_agent"},
}

func (b *box) logSSH(e sshagent.Event) {
	r := sshOutcomes[e.Outcome]
	r.Kind, r.Host, r.Method, r.Path = record.Request, "ssh-agent", e.Request, e.Key
	b.fleet.logEvent(*b.name.Load(), r)
}
