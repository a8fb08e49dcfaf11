// Package sidecar runs the proxy for one sandbox, under a launcher's orders, or
// alone from a file.
package sidecar

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"

	"sallyport/internal/control"
	"sallyport/internal/egress"
	"sallyport/internal/egress/dial"
)

const (
	finishTimeout = 2 * time.Second
	// minSkew is the least difference between the two clocks that is not just the
	// time a message took.
	minSkew = 2 * time.Second
)

// Surroundings is what a Sidecar needs of the place where it runs.
type Surroundings struct {
	Wiring      control.Wiring
	Dial        dial.Func
	DialSandbox control.DialFunc
	Own         func(netip.AddrPort) bool
	LinkLost    <-chan struct{}
	// Rejected counts the packets that the firewall has rejected so far.
	Rejected func() (int64, error)
}

// Sidecar joins a proxy to whichever launcher is connected. With none, it enforces
// its last policy, refuses what it would have asked, and keeps a backlog.
type Sidecar struct {
	Proxy *egress.Proxy

	around  Surroundings
	backlog *backlog

	serving  sync.Mutex // held by the one session that may give orders
	finished bool       // guarded by serving

	mu       sync.Mutex
	launcher *control.Launcher
	timeout  time.Duration // approval_timeout
	skew     time.Duration // our clock minus the launcher's
	rejected int64
}

// New returns a sidecar that denies everything. The caller gives its Proxy listeners.
func New(around Surroundings) *Sidecar {
	s := &Sidecar{around: around, backlog: newBacklog()}
	s.Proxy = egress.New(egress.Options{
		Record: s.backlog.addRecord, Bound: s.backlog.addName, CanAsk: true,
		Dial: around.Dial, DialHost: s.dialHost, Own: around.Own,
	})
	return s
}

// Serve takes orders from stream until it ends or another stream replaces it.
func (s *Sidecar) Serve(ctx context.Context, stream io.ReadWriteCloser) error {
	l, err := control.Accept(ctx, stream, s.around.DialSandbox)
	if err != nil {
		return err
	}
	s.mu.Lock()
	if s.launcher != nil {
		s.launcher.Close()
	}
	s.launcher = l
	s.mu.Unlock()

	s.serving.Lock()
	defer s.serving.Unlock()
	r := newReporter(s, l)
	defer r.stop()
	defer s.Proxy.Gate.Board.SetHold(0)
	for {
		order, err := l.Next()
		if err != nil {
			return nil
		}
		s.obey(r, order)
	}
}

func (s *Sidecar) obey(r *reporter, o control.Order) {
	board := s.Proxy.Gate.Board
	if o.Policy != nil {
		if err := s.apply(o.Policy); err != nil {
			r.launcher.Send(control.Report{Ack: o.Seq, Error: err.Error()})
			return
		}
		r.start()
	}
	if o.Recall {
		r.launcher.Send(control.Report{Values: s.Proxy.Values()})
	}
	if o.Attended != nil {
		r.attended = *o.Attended
	}
	s.mu.Lock()
	hold := s.timeout
	s.mu.Unlock()
	if !r.attended {
		hold = 0
	}
	board.SetHold(hold)

	switch {
	case o.Once != nil:
		board.AnswerOnce(o.Once.Subject, o.Once.Allow)
	case o.Stored:
		s.backlog.confirm()
		return
	case o.Flush:
		go s.flush(r, o.Seq)
		return
	case o.Finish:
		s.finished = true
		r.start()
		go s.finish(r, o.Seq) // confirmations must still be read
		return
	}
	r.sendPrompts(o.Seq)
}

func (s *Sidecar) apply(snapshot *control.PolicyUpdate) error {
	if s.finished {
		return errors.New("this sidecar has stopped for good")
	}
	n := snapshot.Network
	if control.WiringFor(n) != s.around.Wiring {
		return errors.New("this policy needs other firewall rules")
	}
	skew := time.Since(snapshot.Now)
	if skew.Abs() < minSkew {
		skew = 0
	}
	grants := slices.Clone(snapshot.Grants)
	for i, g := range grants {
		if !g.Expires.IsZero() {
			grants[i].Expires = g.Expires.Add(skew)
		}
	}
	n.Limits = n.Limits.ForSidecar()
	s.Proxy.Names.Restore(snapshot.Names)
	inspection := egress.Inspection{Secrets: snapshot.Values.Fill(snapshot.Secrets), Authorities: snapshot.Authorities}
	if err := s.Proxy.ApplyInspected(n, grants, inspection); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timeout, s.skew = n.ApprovalTimeout, skew
	return nil
}

func (s *Sidecar) finish(r *reporter, seq uint64) {
	ctx, cancel := context.WithTimeout(context.Background(), finishTimeout)
	defer cancel()
	s.Proxy.Stop(ctx)
	s.tally()
	for !s.backlog.empty() && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	r.launcher.Send(control.Report{Ack: seq})
}

func (s *Sidecar) dialHost(ctx context.Context, port uint16) (dial.Conn, error) {
	s.mu.Lock()
	l := s.launcher
	s.mu.Unlock()
	if l == nil {
		return nil, errors.New("no launcher is connected")
	}
	return l.Dial(ctx, port)
}
