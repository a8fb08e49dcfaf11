package splice

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pipeSize = 1 << 20
	// maxPipes bounds the kernel memory that stalled readers can pin.
	maxPipes = 32
	pipeIdle = time.Second
)

type pipe struct{ r, w int }

func (p *pipe) close() {
	_ = unix.Close(p.r)
	_ = unix.Close(p.w)
	pipes.open.Add(-1)
}

// pipePool keeps empty pipes for a moment. Unlike a sync.Pool it closes them on
// time, so an idle proxy holds no extra descriptor.
type pipePool struct {
	open atomic.Int32

	mu      sync.Mutex
	idle    []*pipe
	reaping bool
}

var pipes pipePool

// get returns an empty pipe, or nil if there is none to be had.
func (pp *pipePool) get() *pipe {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	if last := len(pp.idle) - 1; last >= 0 {
		p := pp.idle[last]
		pp.idle = pp.idle[:last]
		return p
	}
	var fds [2]int
	if pp.open.Load() >= maxPipes || unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	pp.open.Add(1)
	// Past fs.pipe-user-pages-soft the kernel refuses, and the pipe stays small.
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize)
	return &pipe{r: fds[0], w: fds[1]}
}

func (pp *pipePool) put(p *pipe) {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	pp.idle = append(pp.idle, p)
	if !pp.reaping {
		pp.reaping = true
		time.AfterFunc(pipeIdle, pp.reap)
	}
}

func (pp *pipePool) reap() {
	pp.mu.Lock()
	defer pp.mu.Unlock()
	for _, p := range pp.idle {
		p.close()
	}
	pp.idle, pp.reaping = nil, false
}
