package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"sallyport/internal/text"
)

// ErrClosed means that the session ended before an order was acknowledged.
var ErrClosed = errors.New("the control stream closed")

// Sidecar is the launcher's end of a session.
type Sidecar struct {
	*session

	mu      sync.Mutex
	seq     uint64
	waiting map[uint64]chan error
}

// Connect starts a session on stream, which it then owns. report is called for
// each message in turn and must not block. host serves the sidecar's dials.
func Connect(ctx context.Context, stream io.ReadWriteCloser, report func(*Sidecar, Report), host DialFunc) (*Sidecar, error) {
	s, err := open(ctx, stream, true)
	if err != nil {
		return nil, err
	}
	c := &Sidecar{session: s, waiting: map[uint64]chan error{}}
	go s.serveDials(host)
	go c.read(report)
	return c, nil
}

func (c *Sidecar) read(report func(*Sidecar, Report)) {
	defer c.Close()
	for {
		var r Report
		_, message, err := c.ws.ReadMessage()
		if err != nil || text.CountJSONValues(message) > maxValues || json.Unmarshal(message, &r) != nil {
			return
		}
		report(c, r) // first, so that what an order caused is known when Do returns
		c.mu.Lock()
		result, ok := c.waiting[r.Ack]
		delete(c.waiting, r.Ack)
		c.mu.Unlock()
		if ok && r.Error != "" {
			result <- fmt.Errorf("the sidecar refused: %s", text.Plain(text.Clip(r.Error, 500)))
		} else if ok {
			result <- nil
		}
	}
}

// maxValues bounds the fields and elements in one report. Its size alone does not
// bound its cost, since two bytes in a list decode to a whole record.
const maxValues = 64 * MaxBatch

// Do sends o and waits until it is in force. If ctx ends first, the state of the
// sidecar is unknown, so the session is closed.
func (c *Sidecar) Do(ctx context.Context, o Order) error {
	result := make(chan error, 1)
	c.mu.Lock()
	c.seq++
	o.Seq, c.waiting[c.seq] = c.seq, result
	c.mu.Unlock()

	defer context.AfterFunc(ctx, c.Close)()
	c.send(o)
	select {
	case err := <-result:
		return err
	case <-c.Done():
		return errors.Join(ErrClosed, ctx.Err())
	}
}

// Stored confirms the last batch.
func (c *Sidecar) Stored() { c.send(Order{Stored: true}) }

// Renew answers the Report whose Renew is number.
func (c *Sidecar) Renew(number uint64) { c.send(Order{Renewed: number}) }

// Launcher is the sidecar's end of a session.
type Launcher struct{ *session }

// Accept starts a session on stream, which it then owns. sandbox serves the launcher's dials.
func Accept(ctx context.Context, stream io.ReadWriteCloser, sandbox DialFunc) (*Launcher, error) {
	s, err := open(ctx, stream, false)
	if err != nil {
		return nil, err
	}
	go s.serveDials(sandbox)
	return &Launcher{s}, nil
}

// Next returns the next order. After an error the session is closed.
func (l *Launcher) Next() (o Order, err error) {
	if err = l.ws.ReadJSON(&o); err != nil {
		l.Close()
	}
	return o, err
}

// Send sends r. After a failure the session is closed.
func (l *Launcher) Send(r Report) { l.send(r) }
