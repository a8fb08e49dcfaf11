package splice

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	// BulkSize is the most that a copy moves at once. Each piece on the control stream wakes
	// several processes, so its speed follows the size of the pieces.
	BulkSize = 256 << 10
	// maxBulk is how many copies in a process may have so large a buffer at once.
	maxBulk = 32
)

var (
	bulkBuffers = sync.Pool{New: func() any { return new([BulkSize]byte) }}
	bulkSlots   = make(chan struct{}, maxBulk)
)

// buffer is small, except while its source has more than that ready.
type buffer struct {
	small  *[bufferSize]byte
	bulk   *[BulkSize]byte
	filled bool // the last read gave at least half of a small buffer
}

func newBuffer() *buffer { return &buffer{small: buffers.Get().(*[bufferSize]byte)} }

// read returns the next piece of src, which lasts until the next call.
func (b *buffer) read(src io.Reader) ([]byte, error) {
	if !b.filled {
		b.shrink()
	} else if b.bulk == nil {
		select {
		case bulkSlots <- struct{}{}:
			b.bulk = bulkBuffers.Get().(*[BulkSize]byte)
		default:
		}
	}
	room := b.small[:]
	if b.bulk != nil {
		room = b.bulk[:]
	}
	n, err := src.Read(room)
	b.filled = n >= bufferSize/2
	return room[:n], err
}

func (b *buffer) shrink() {
	if b.bulk != nil {
		bulkBuffers.Put(b.bulk)
		b.bulk = nil
		<-bulkSlots
	}
}

func (b *buffer) release() {
	b.shrink()
	buffers.Put(b.small)
}

// Copy is io.Copy with such a buffer, where a ReadFrom or WriteTo would use a small one.
func Copy(dst io.Writer, src io.Reader) (int64, error) {
	var written atomic.Int64
	err := copyBuffered(dst, src, tallied{unmetered{}, &written}, Down)
	return written.Load(), err
}

// Gathered returns a reader that waits until it has filled each piece. That is faster where
// nobody needs a part early.
func Gathered(r io.Reader) io.Reader { return gathered{r} }

type gathered struct{ io.Reader }

func (g gathered) Read(p []byte) (n int, err error) {
	for more := 0; err == nil && n < len(p); n += more {
		more, err = g.Reader.Read(p[n:])
	}
	return n, err
}
