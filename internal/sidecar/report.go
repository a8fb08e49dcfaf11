package sidecar

import (
	"sync"
	"time"

	"sallyport/internal/control"
	"sallyport/internal/egress/gate"
	"sallyport/internal/record"
)

const (
	// pace is the least time between two reports of one kind, which bounds what a
	// flood in this sandbox costs the launcher.
	pace = 20 * time.Millisecond
	// A connection is listed as open once it has lasted this long.
	longConnection = 500 * time.Millisecond
)

// reporter tells one launcher what happens. The proxy never waits for it.
type reporter struct {
	sidecar  *Sidecar
	launcher *control.Launcher
	attended bool
	started  bool
	loops    sync.WaitGroup

	prompts sync.Mutex // keeps lists of prompts in the order they were made
}

func newReporter(s *Sidecar, l *control.Launcher) *reporter {
	return &reporter{sidecar: s, launcher: l}
}

// start begins the reports, if they have not begun.
func (r *reporter) start() {
	if r.started {
		return
	}
	r.started = true
	s := r.sidecar
	s.backlog.resend()
	r.loops.Go(func() { r.repeat(s.Proxy.Gate.Board.Changed(), func() { r.sendPrompts(0) }) })
	r.loops.Go(func() { r.repeat(s.backlog.ready, r.sendBatch) })
	r.loops.Go(r.sendStatus)
}

// stop waits for the reports to end, which they do with the session.
func (r *reporter) stop() { r.loops.Wait() }

func (r *reporter) repeat(wake <-chan struct{}, send func()) {
	for {
		select {
		case <-r.launcher.Done():
			return
		case <-wake:
			send()
			time.Sleep(pace)
		}
	}
}

func (r *reporter) sendPrompts(ack uint64) {
	r.prompts.Lock()
	defer r.prompts.Unlock()
	prompts, skew := r.sidecar.Proxy.Gate.Board.Pending(), r.sidecar.clockSkew()
	for i := range prompts {
		p := &prompts[i]
		if p.Created = p.Created.Add(-skew); !p.Deadline.IsZero() {
			p.Deadline = p.Deadline.Add(-skew)
		}
	}
	r.launcher.Send(control.Report{Ack: ack, Prompts: &prompts})
}

func (r *reporter) sendBatch() {
	if batch := r.sidecar.backlog.next(); batch != nil {
		r.toLauncherClock(batch.Records)
		r.launcher.Send(control.Report{Batch: batch})
	}
}

func (r *reporter) sendStatus() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	lost, listed := r.sidecar.around.LinkLost, true
	for {
		select {
		case <-r.launcher.Done():
			return
		case <-lost:
			r.launcher.Send(control.Report{LinkLost: true})
			lost = nil
		case <-tick.C:
			r.sidecar.tally()
			open := append([]record.Record{}, r.sidecar.Proxy.Gate.Open(longConnection, control.MaxOpen)...)
			if listed || len(open) > 0 {
				r.toLauncherClock(open)
				r.launcher.Send(control.Report{Open: &open})
			}
			listed = len(open) > 0
		}
	}
}

func (r *reporter) toLauncherClock(records []record.Record) {
	skew := r.sidecar.clockSkew()
	for i := range records {
		records[i].Time = records[i].Time.Add(-skew)
	}
}

func (s *Sidecar) clockSkew() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.skew
}

// tally adds the bytes moved and the packets rejected since it last ran to the backlog.
func (s *Sidecar) tally() {
	s.backlog.addUsage(s.Proxy.Gate.TakeUsage())
	s.mu.Lock()
	defer s.mu.Unlock()
	total, err := s.around.Rejected()
	if err != nil || total <= s.rejected {
		return
	}
	s.backlog.addRecord(record.Record{
		Time: time.Now(), Kind: record.Packets, Protocol: "udp", Count: total - s.rejected,
		Verdict: record.Deny, Reason: string(gate.ReasonNotForwarded), Detail: "UDP or ICMP packets were rejected",
	})
	s.rejected = total
}
