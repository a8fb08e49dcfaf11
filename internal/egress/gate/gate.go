// Package gate is the one path that every connection takes, whichever way it came in:
//
//	name → verdict → (hold for a person) → resolve → check the address → dial that address → one record
//
// The protocol packages find the name and move the bytes. Only this package opens
// an upstream connection.
package gate

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/record"
)

// Gate applies a policy that may change at any time. It denies everything until
// it is given one.
type Gate struct {
	// Board holds the prompts. It is nil if nobody could ever be asked.
	Board *approval.Board

	policy   atomic.Pointer[allowlist.Policy]
	upstream atomic.Pointer[Upstream]
	limits   limits
	log      *recorder
	meter    meter

	mu    sync.Mutex
	flows map[*Flow]struct{}
}

// New returns a gate that hands its records to emit, which must not block.
func New(emit func(record.Record), canAsk bool) *Gate {
	g := &Gate{log: newRecorder(emit), flows: map[*Flow]struct{}{}}
	g.policy.Store(new(allowlist.Policy))
	if canAsk {
		g.Board = approval.NewBoard(func(q approval.Subject) allowlist.Verdict { return q.Verdict(g.Policy()) })
	}
	return g
}

// Policy returns the policy in force.
func (g *Gate) Policy() *allowlist.Policy { return g.policy.Load() }

// SetPolicy puts p in force: it cuts the flows that p does not allow, and settles
// the prompts that p decides. SetUpstream must have been called.
func (g *Gate) SetPolicy(p *allowlist.Policy) {
	g.policy.Store(p)
	for _, f := range g.open() {
		f.review()
	}
	if g.Board != nil {
		g.Board.Review()
	}
}

// Open describes the allowed flows that have lasted at least age, up to limit of them.
func (g *Gate) Open(age time.Duration, limit int) []record.Record {
	var out []record.Record
	for _, f := range g.open() {
		if r := f.describe(); r.Verdict == record.Allow && time.Since(r.Time) >= age && len(out) < limit {
			r.Open = true
			out = append(out, r.Bounded())
		}
	}
	return out
}

// Shut denies everything from now on, and returns once every flow has its record
// or ctx ends. Flows get a moment to end by themselves first.
func (g *Gate) Shut(ctx context.Context) {
	const grace, poll = 50 * time.Millisecond, 2 * time.Millisecond
	g.policy.Store(new(allowlist.Policy))
	for start := time.Now(); ctx.Err() == nil; time.Sleep(poll) {
		flows := g.open()
		if len(flows) == 0 {
			break
		}
		for _, f := range flows {
			if time.Since(start) > grace {
				f.cancel(errShut)
			}
		}
	}
	g.log.flush()
}

// Record logs something that was refused before it became a flow.
func (g *Gate) Record(r record.Record) { g.log.add(r) }

func (g *Gate) open() []*Flow {
	g.mu.Lock()
	defer g.mu.Unlock()
	flows := make([]*Flow, 0, len(g.flows))
	for f := range g.flows {
		flows = append(flows, f)
	}
	return flows
}
