// Package quota bounds what one client's requests hold of the daemon's memory.
//
// Each client has a Quota of its own, so none waits for another. A request is counted from
// Begin to its end, and its context carries it to whatever reads JSON on its behalf.
package quota

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"sallyport/internal/errkind"
)

// MaxRequests is how many requests a client's key may have under way.
const MaxRequests = 512

// MaxStreams is how many streams of events it may have open besides.
const MaxStreams = 2048

// Kind is what a text is to its request. Each kind has room of its own, and a request takes
// them in this order, so two requests never wait for each other.
type Kind int

// The kinds.
const (
	Body  Kind = iota // what the client sent
	Reply             // what a sandbox answered
	kinds
)

// lanes share out a kind's room by a text's length, so that an ordinary text does not wait
// behind a long one.
var lanes = [...]struct {
	longest int64 // of its texts
	room    int64 // for a client's texts together
	largest int64 // the most that one takes, which leaves room for others
}{
	{longest: 1 << 20, room: 32 << 20, largest: 2 << 20},
	{longest: 1 << 40, room: 64 << 20, largest: 48 << 20},
}

// Quota is one client's.
type Quota struct {
	requests *semaphore.Weighted
	streams  *semaphore.Weighted
	room     [kinds][len(lanes)]*semaphore.Weighted
}

// New returns a quota for that many requests at once, and as many streams if that is more than MaxStreams.
func New(requests int64) *Quota {
	q := &Quota{requests: semaphore.NewWeighted(requests), streams: semaphore.NewWeighted(max(requests, MaxStreams))}
	for k := range kinds {
		for i, lane := range lanes {
			q.room[k][i] = semaphore.NewWeighted(lane.room)
		}
	}
	return q
}

// share is room that has been taken.
type share struct {
	of *semaphore.Weighted
	n  int64
}

// shrink gives back all but n bytes.
func (s *share) shrink(n int64) {
	if n < s.n {
		s.of.Release(s.n - n)
		s.n = n
	}
}

// request is one that has begun. It has ended once it has no users.
type request struct {
	quota *Quota

	mu    sync.Mutex
	place *semaphore.Weighted // in which it is counted
	users int
	held  [kinds][]share
}

type requestKey struct{}

func requestOf(ctx context.Context) *request {
	r, _ := ctx.Value(requestKey{}).(*request)
	return r
}

// Begin counts a request, or refuses it at once. end gives back all that the request holds.
func (q *Quota) Begin(ctx context.Context) (_ context.Context, end func(), err error) {
	if !q.requests.TryAcquire(1) {
		return nil, nil, errkind.Full.Errorf("this client has %d requests under way, which is the most; let some end, and try again", MaxRequests)
	}
	r := &request{quota: q, place: q.requests, users: 1}
	return context.WithValue(ctx, requestKey{}, r), r.leave, nil
}

// BecomeStream counts the request of ctx as a stream from now on, or refuses that. A stream
// can last as long as its sandbox, so it must not take the place of a request.
func BecomeStream(ctx context.Context) error {
	r := requestOf(ctx)
	if !r.quota.streams.TryAcquire(1) {
		return errkind.Full.Errorf("this client has %d streams of events open, which is the most; close some, and try again", MaxStreams)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.place.Release(1)
	r.place = r.quota.streams
	return nil
}

// Extend is for work that may outlast the request of ctx, which must not have ended. The
// request then stays counted until end is called too. carry puts it in the work's context.
func Extend(ctx context.Context) (carry func(context.Context) context.Context, end func()) {
	r := requestOf(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users++
	return func(ctx context.Context) context.Context { return context.WithValue(ctx, requestKey{}, r) }, r.leave
}

func (r *request) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.users--; r.users == 0 {
		r.releaseLocked(Body)
		r.releaseLocked(Reply)
		r.place.Release(1)
	}
}

// hold makes s the request's.
func (r *request) hold(k Kind, s share) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held[k] = append(r.held[k], s); r.users == 0 { // its context has outlived it
		r.releaseLocked(k)
	}
}

func (r *request) releaseLocked(k Kind) {
	for _, s := range r.held[k] {
		s.shrink(0)
	}
	r.held[k] = nil
}

// Release gives back what the request of ctx holds of this kind, ahead of its end.
func (k Kind) Release(ctx context.Context) {
	if r := requestOf(ctx); r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.releaseLocked(k)
	}
}
