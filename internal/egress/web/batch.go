package web

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A reply is batched once it has passed batchAfter bytes, and so is likely a download.
	batchAfter = 256 << 10
	// A batch leaves when it is full, or batchDelay after it was begun.
	batchSize  = 256 << 10
	batchDelay = time.Millisecond
	// maxBatches bounds the memory that stalled readers can pin. Past it, writes are not batched.
	maxBatches = 32
)

var (
	batches     = sync.Pool{New: func() any { return new([batchSize]byte) }}
	openBatches atomic.Int32
)

// batchedConn lies below a client's TLS, which writes each record by itself. During a download it
// joins them, since a write costs both ends far more than the copy does.
type batchedConn struct {
	net.Conn
	on atomic.Bool

	mu    sync.Mutex
	batch *[batchSize]byte // nil while nothing waits
	size  int
	timer *time.Timer
	err   error // of an earlier batch
}

func (c *batchedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	batching := c.on.Load() && len(p) <= batchSize
	if !batching || c.size+len(p) > batchSize {
		c.flushLocked()
	}
	switch {
	case c.err != nil:
		return 0, c.err
	case !batching || c.batch == nil && !c.beginLocked():
		return c.Conn.Write(p)
	}
	c.size += copy(c.batch[c.size:], p)
	return len(p), nil
}

func (c *batchedConn) beginLocked() bool {
	if openBatches.Add(1) > maxBatches {
		openBatches.Add(-1)
		return false
	}
	c.batch, c.timer = batches.Get().(*[batchSize]byte), time.AfterFunc(batchDelay, func() { _ = c.flush() })
	return true
}

// flush sends what waits. Its error is also that of every later Write.
func (c *batchedConn) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushLocked()
	return c.err
}

func (c *batchedConn) flushLocked() {
	if c.batch == nil {
		return
	}
	c.timer.Stop()
	_, c.err = c.Conn.Write(c.batch[:c.size])
	batches.Put(c.batch)
	openBatches.Add(-1)
	c.batch, c.size = nil, 0
}

// batch starts or stops batching the session's writes. Stopping sends what waits. HTTP/2 is
// left alone: a client with a small window would wait out batchDelay for each one.
func (ss *session) batch(on bool) error {
	if ss.tls == nil || ss.multiplexed {
		return nil
	}
	c := ss.tls.NetConn().(*batchedConn)
	if c.on.Store(on); on {
		return nil
	}
	return c.flush()
}
