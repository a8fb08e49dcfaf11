package sidecar

import (
	"context"
	"sync"
	"time"

	"sallyport/internal/control"
	"sallyport/internal/egress/gate"
	"sallyport/internal/record"
	"sallyport/internal/wait"
)

const (
	// reportInterval is the least time between two reports of one kind, which bounds what a
	// flood in this sandbox costs the launcher.
	reportInterval = 20 * time.Millisecond
	// A connection is listed as open once it has lasted this long.
	longConnection = 500 * time.Millisecond
	// idleMarks is how many seconds apart the launcher hears that nothing has happened.
	// It bounds how far back the gap of a lost sidecar reaches.
	idleMarks = 30
)

// reporter tells one launcher what happens. The proxy never waits for it.
type reporter struct {
	sidecar  *Sidecar
	launcher *control.Launcher
	lease    *policyLease
	attended bool
	started  bool
	loops    sync.WaitGroup

	prompts sync.Mutex // keeps lists of prompts in the order they were made
	uploads uploadReports
}

// start begins the reports, if they have not begun.
func (r *reporter) start() {
	if r.started {
		return
	}
	r.started = true
	s := r.sidecar
	s.backlog.resend()
	s.mark(true) // by its batch's number the launcher knows what it has missed
	r.loops.Go(func() { r.repeat(s.Proxy.Gate.Board.Changed(), func() { r.sendPrompts(0) }) })
	r.loops.Go(func() { r.repeat(s.backlog.ready, r.sendBatch) })
	r.loops.Go(r.sendStatus)
	r.loops.Go(r.askForLeases)
}

func (r *reporter) repeat(wake <-chan struct{}, send func()) {
	for {
		select {
		case <-r.launcher.Done():
			return
		case <-wake:
			send()
			time.Sleep(reportInterval)
		}
	}
}

func (r *reporter) sendPrompts(ack uint64) {
	r.prompts.Lock()
	defer r.prompts.Unlock()
	prompts := r.sidecar.Proxy.Gate.Board.Pending()
	for i, p := range prompts {
		prompts[i].Created, prompts[i].Deadline = r.toLauncherClock(p.Created), r.toLauncherClock(p.Deadline)
	}
	r.launcher.Send(control.Report{Ack: ack, Prompts: &prompts})
}

func (r *reporter) sendBatch() {
	if batch := r.sidecar.backlog.next(); batch != nil {
		r.retime(batch.Records)
		r.retime(batch.Notes)
		for i, u := range batch.Usage {
			batch.Usage[i].Time = r.toLauncherClock(u.Time)
		}
		batch.Until = r.toLauncherClock(batch.Until)
		r.launcher.Send(control.Report{Batch: batch})
	}
}

func (r *reporter) sendStatus() {
	lost, listed := r.sidecar.env.LinkLost, true
	for seconds := 1; ; seconds++ {
		select {
		case <-r.launcher.Done():
			return
		case <-lost:
			r.launcher.Send(control.Report{LinkLost: true})
			lost = nil
		case <-time.After(wait.UntilTick(time.Second)):
			r.sendUploads()
			r.sidecar.mark(seconds%idleMarks == 0)
			open := append([]record.Record{}, r.sidecar.Proxy.Gate.Open(longConnection, control.MaxOpen)...)
			if listed || len(open) > 0 {
				r.retime(open)
				r.launcher.Send(control.Report{Open: &open})
			}
			listed = len(open) > 0
		}
	}
}

// toLauncherClock returns what the launcher's clock read at t. The zero time stays zero.
func (r *reporter) toLauncherClock(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(-time.Duration(r.sidecar.skew.Load()))
}

func (r *reporter) retime(records []record.Record) {
	for i := range records {
		records[i].Time = r.toLauncherClock(records[i].Time)
	}
}

// mark adds notes of the open connections to the backlog, and the time up to which it is complete.
func (s *Sidecar) mark(always bool) {
	s.backlog.mark(func() time.Time { return s.Proxy.Gate.NoteOpen(control.MaxBatch - 1) }, always)
}

// keepCounts counts bytes and rejected packets each second until ctx ends, launcher or none.
// It slows down as the backlog grows, so that the backlog lasts for days.
func (s *Sidecar) keepCounts(ctx context.Context) {
	const step = maxBacklog / 40
	for wait.Sleep(ctx, wait.UntilTick(time.Second)+time.Duration(s.backlog.len()/step)*time.Second) {
		s.collectCounts()
	}
}

// collectCounts adds the bytes moved and the packets rejected since it last ran to the backlog.
func (s *Sidecar) collectCounts() {
	s.backlog.addUsage(s.Proxy.Gate.TakeUsage)
	s.mu.Lock()
	defer s.mu.Unlock()
	total, err := s.env.Rejected()
	if err != nil || total <= s.rejected {
		return
	}
	s.backlog.addRecord(record.Record{
		Time: time.Now(), Kind: record.Packets, Protocol: "udp", Count: total - s.rejected,
		Verdict: record.Deny, Reason: string(gate.ReasonNotForwarded), Detail: "UDP or ICMP packets were rejected",
	})
	s.rejected = total
}
