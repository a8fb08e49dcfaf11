package web

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// notedConn notes each write.
type notedConn struct {
	net.Conn
	mu     sync.Mutex
	writes []string
	err    error
}

func (c *notedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes = append(c.writes, string(p))
	return len(p), c.err
}

func (c *notedConn) want(t *testing.T, writes ...string) {
	t.Helper()
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.writes, writes) {
		t.Errorf("got the writes %.20q, want %.20q", c.writes, writes)
	}
	c.writes = nil
}

func downloading() (*batchedConn, *notedConn) {
	below := new(notedConn)
	c := &batchedConn{Conn: below}
	c.on.Store(true)
	return c, below
}

func TestBatchLeavesInOrderAndOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, below := downloading()
		send := func(texts ...string) {
			for _, text := range texts {
				if n, err := c.Write([]byte(text)); n != len(text) || err != nil {
					t.Fatal(n, err)
				}
			}
		}
		send("a", "b")
		below.want(t)
		time.Sleep(batchDelay)
		below.want(t, "ab")

		full := string(bytes.Repeat([]byte("x"), batchSize))
		send("a", full, "b", full+"y", "c")
		below.want(t, "a", full, "b", full+"y")
		c.on.Store(false)
		send("d")
		below.want(t, "c", "d")
	})
}

func TestNothingFollowsABatchThatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, below := downloading()
		below.err = net.ErrClosed
		_, _ = c.Write([]byte("a"))
		time.Sleep(batchDelay)
		below.want(t, "a")
		if _, err := c.Write([]byte("b")); !errors.Is(err, net.ErrClosed) || !errors.Is(c.flush(), net.ErrClosed) {
			t.Errorf("the failure was forgotten: %v", err)
		}
		below.want(t)
	})
}

func TestBatchesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range maxBatches {
			c, below := downloading()
			_, _ = c.Write([]byte("a"))
			below.want(t)
		}
		c, below := downloading()
		_, _ = c.Write([]byte("a"))
		below.want(t, "a")
		time.Sleep(batchDelay)
		if synctest.Wait(); openBatches.Load() != 0 {
			t.Errorf("%d batches are left", openBatches.Load())
		}
	})
}
