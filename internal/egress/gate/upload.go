package gate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/allowance"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

// This file is how the meter keeps to the upload limits: it pays, waits for a lease, or asks.

// ReasonUploadLimit is the reason of whatever an upload limit stops.
const ReasonUploadLimit allowlist.Reason = "upload_limit"

const (
	// leasePatience outlasts a restart of the daemon. A DNS client would not wait that long.
	leasePatience, lookupPatience = 30 * time.Second, 2 * time.Second

	// HTTP/2 and SSH stop a download whose reader sends nothing back. A piece is taken for such
	// an acknowledgement if it is small, and the flow has received so many times more.
	maxAcknowledgement, downloadRatio = 4 << 10, 32
)

// pay returns how many of n bytes the upload limits let out. It cuts the flow if they let out none.
func (m *Meter) pay(n int) (int, error) {
	f := m.flow
	ledger := f.client.gate.Uploads
	if !ledger.Active() {
		return n, nil
	}
	for {
		piece := m.piece(n)
		paid, stop := ledger.Take(piece)
		var refusal *Refusal
		switch {
		case stop == nil:
			if piece.Acknowledgement {
				m.acknowledged.Add(int64(paid))
			}
			m.divided.Store(paid < n)
			return paid, nil
		case m.ctx.Err() != nil:
		case stop.Question == nil:
			refusal = f.awaitLease(stop.Changed)
		case stop.Refused:
			refusal = overLimit(stop.Question, "the user has said no to more")
		default:
			refusal = f.askForMore(stop.Question)
		}
		if refusal != nil {
			m.Refuse(refusal.About(piece.To))
		}
		if m.ctx.Err() != nil {
			return 0, context.Cause(m.ctx)
		}
	}
}

func (m *Meter) piece(n int) allowance.Piece {
	f := m.flow
	f.mu.Lock()
	defer f.mu.Unlock()
	return allowance.Piece{
		To: f.facts.Target, Size: n, Unproven: f.excused,
		Acknowledgement: n <= maxAcknowledgement && !m.divided.Load() &&
			(m.acknowledged.Load()+int64(n))*downloadRatio <= m.bytes[splice.Down].Load(),
	}
}

// payForName pays for a name that is about to leave outside the flow's own bytes.
func (m *Meter) payForName(name string) error {
	for left := len(name); left > 0; {
		paid, err := m.pay(left)
		if err != nil {
			return err
		}
		left -= paid
	}
	m.named.Add(int64(len(name)))
	return nil
}

// PayForLookup reports whether the upload limits let a DNS question go upstream. It records a refusal.
func (g *Gate) PayForLookup(name, protocol string) bool {
	host, _ := allowlist.ParseHost(name) // in open mode it may be no valid name, and the total pays
	f := (&Client{gate: g}).begin(record.Lookup, allowlist.Target{Host: host})
	f.Note(func(r *record.Record) { r.Protocol = protocol })
	if err := f.Meter.payForName(strings.TrimSuffix(name, ".") + " " + protocol); err != nil {
		f.End(err)
		return false
	}
	g.usage.add(f, f.describe())
	g.forget(f)
	return true
}

func (f *Flow) awaitLease(changed <-chan struct{}) *Refusal {
	patience := leasePatience
	if f.client.Socket == nil {
		patience = lookupPatience
	}
	select {
	case <-changed:
	case <-f.Context().Done():
	case <-time.After(patience):
		return Forbid(allowlist.Target{}, ReasonUploadLimit, "the sandbox has an upload limit, and the launcher, which keeps count of it, is away or cannot write to its disk",
			"ask the user to run 'launcher ls', which starts it, then try again")
	}
	return nil
}

// askForMore holds the flow for a person. nil means that it is worth trying again.
func (f *Flow) askForMore(q *allowance.Question) *Refusal {
	return overLimit(q, "nobody was there to answer")
}

func overLimit(q *allowance.Question, outcome string) *Refusal {
	whose, key := "the sandbox's upload limit", "upload_limit"
	if q.Rule != "" {
		whose, key = "the upload limit for "+q.Rule, "its entry in upload_limits"
	}
	r := Forbid(allowlist.Target{}, ReasonUploadLimit, fmt.Sprintf("%s of %s is used up, and %s", whose, units.BytesSize(float64(q.Limit)), outcome),
		"ask the user to allow more (launcher prompts), or to raise "+key)
	r.Rule = q.Rule
	return r
}
