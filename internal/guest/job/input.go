package job

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"sallyport/api/commands"
)

const (
	// MaxInput is how many bytes of input may wait for a process to read them.
	MaxInput = commands.MaxInput
	// feedAhead is how much input may be waiting before Feed waits too.
	feedAhead = 256 << 10
)

// The errors of typing input.
var (
	ErrInputClosed = errors.New("the command's stdin is closed")
	ErrInputFull   = fmt.Errorf("at most %d MiB of input can wait for the command to read it; send less at a time", MaxInput>>20)
	ErrInputGap    = errors.New("the offset is past the input so far")
)

// inputQueue queues what a process has yet to read, so that no caller need wait on it.
type inputQueue struct {
	mu     sync.Mutex
	ready  sync.Cond
	data   bytes.Buffer
	total  int64 // ever queued
	closed bool
}

// newInputQueue returns an open, empty queue.
func newInputQueue() *inputQueue {
	in := new(inputQueue)
	in.ready.L = &in.mu
	return in
}

// Add queues all of s, or none.
func (in *inputQueue) Add(s string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case s == "":
		return nil
	case in.closed:
		return ErrInputClosed
	case in.data.Len()+len(s) > MaxInput:
		return ErrInputFull
	}
	in.data.WriteString(s)
	in.total += int64(len(s))
	in.ready.Broadcast()
	return nil
}

// Feed is Job.Feed.
func (in *inputQueue) Feed(ctx context.Context, r io.Reader, offset *int64) (int64, error) {
	defer context.AfterFunc(ctx, func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.ready.Broadcast()
	})()
	if offset != nil {
		offset = new(*offset)
	}
	buf := make([]byte, blockSize)
	for {
		n, readErr := r.Read(buf)
		total, err := in.addAt(ctx, buf[:n], offset)
		if err != nil || errors.Is(readErr, io.EOF) {
			return total, err
		} else if readErr != nil {
			return total, readErr
		}
		if offset != nil {
			*offset += int64(n)
		}
	}
}

// addAt queues the part of p that is new. Another feed of the same bytes may overtake it while it waits.
func (in *inputQueue) addAt(ctx context.Context, p []byte, offset *int64) (total int64, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for {
		known := in.total - *cmp.Or(offset, &in.total)
		switch {
		case known < 0:
			return in.total, ErrInputGap
		case known >= int64(len(p)):
			return in.total, nil
		case in.closed:
			return in.total, ErrInputClosed
		case ctx.Err() != nil:
			return in.total, ctx.Err()
		case in.data.Len() < feedAhead:
			in.data.Write(p[known:])
			in.total += int64(len(p)) - known
			in.ready.Broadcast()
			return in.total, nil
		}
		in.ready.Wait()
	}
}

// End closes the input after what is queued.
func (in *inputQueue) End() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	in.ready.Broadcast()
}

// Discard closes the input and drops what is queued.
func (in *inputQueue) Discard() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed, in.data = true, bytes.Buffer{}
	in.ready.Broadcast()
}

// Read waits for input or its end.
func (in *inputQueue) Read(p []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.data.Len() == 0 {
		if in.closed {
			return 0, io.EOF
		}
		in.data = bytes.Buffer{}
		in.ready.Wait()
	}
	in.ready.Broadcast()
	return in.data.Read(p)
}
