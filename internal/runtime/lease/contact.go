package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// epochLife lets the epoch key go once no launcher uses the prefix.
const epochLife = 24 * time.Hour

// contact is a period of uninterrupted contact with one Redis.
type contact struct {
	period uint64 // changes at every interruption
	epoch  string
	breaks uint64
	last   time.Time
}

// note records an answer from Redis. A new epoch reveals lost data; a break, an
// outage or a restart that kept the data; a long gap, a pause at either end.
func (c *contact) note(now time.Time, epoch string, breaks uint64, maxGap time.Duration) {
	if epoch != c.epoch || breaks != c.breaks || gap(c.last, now) > maxGap {
		c.period++
	}
	c.epoch, c.breaks, c.last = epoch, breaks, now
}

// gap asks the wall clock too, as the monotonic one stops while a machine sleeps.
func gap(from, to time.Time) time.Duration {
	return max(to.Sub(from), to.Round(0).Sub(from.Round(0)))
}

// maxGap is the longest silence that still counts as contact.
func (h *holder) maxGap() time.Duration { return h.interval * 3 / 2 }

// survey returns those of keys that nobody holds, and the contact they were seen in.
func (h *holder) survey(ctx context.Context, keys []string) (unowned []string, seen contact, err error) {
	err = h.conn.do(ctx, func(ctx context.Context, client *redis.Client) error {
		found, err := surveyScript.Run(ctx, client, append([]string{h.epochKey()}, keys...),
			rand.Text(), (epochLife + h.ttl).Milliseconds()).StringSlice()
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return errors.New("the reply has no epoch")
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.contact.note(time.Now(), found[0], h.conn.breaks.Load(), h.maxGap())
		unowned, seen = found[1:], h.contact
		return nil
	})
	return unowned, seen, err
}

// unbroken reports whether nothing has interrupted the contact since seen.
func (h *holder) unbroken(seen contact) bool {
	return h.conn.breaks.Load() == seen.breaks && gap(seen.last, time.Now()) <= h.maxGap()
}
