package job

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

// MaxInput is how many bytes of input may wait for a process to read them.
const MaxInput = 8 << 20

// The errors of typing input.
var (
	ErrInputClosed = errors.New("the command's stdin is closed")
	ErrInputFull   = fmt.Errorf("at most %d MiB of input can wait for the command to read it; send less at a time", MaxInput>>20)
)

// inputQueue queues what a process has yet to read, so that no caller waits on it.
type inputQueue struct {
	mu     sync.Mutex
	ready  sync.Cond
	data   bytes.Buffer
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
	in.ready.Broadcast()
	return nil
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
	return in.data.Read(p)
}
