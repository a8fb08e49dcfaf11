package sidecar

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/splice"
)

const (
	narrowPipe = 64 << 10 // as the kernel makes one
	widePipe   = 4 * splice.BulkSize
	// wideTime is how long a pipe stays wide after the last large piece.
	wideTime = time.Second
)

// elasticPipe is an end of a pipe that is wide while large pieces pass, so that the processes at
// its ends take fewer turns. It cannot stay so: the size counts against fs.pipe-user-pages-soft for
// the engine's user, and past that all of the user's new pipes are tiny. Any other file is used as it is.
type elasticPipe struct {
	*os.File

	mu   sync.Mutex
	wide bool
	busy bool // a large piece has passed since the last look
}

func (p *elasticPipe) Read(b []byte) (int, error) {
	n, err := p.File.Read(b)
	p.note(n)
	return n, err
}

func (p *elasticPipe) Write(b []byte) (int, error) {
	p.note(len(b))
	return p.File.Write(b)
}

func (p *elasticPipe) note(piece int) {
	if piece < narrowPipe/2 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy = true; !p.wide {
		p.wide, _ = true, p.resize(widePipe) // a narrow pipe works too
		time.AfterFunc(wideTime, p.narrow)
	}
}

func (p *elasticPipe) narrow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wide = p.busy || errors.Is(p.resize(narrowPipe), unix.EBUSY); p.wide { // it may still hold too much
		p.busy = false
		time.AfterFunc(wideTime, p.narrow)
	}
}

func (p *elasticPipe) resize(size int) error {
	raw, err := p.SyscallConn()
	if err != nil {
		return err
	}
	var refusal error
	err = raw.Control(func(fd uintptr) { _, refusal = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	return errors.Join(err, refusal)
}
