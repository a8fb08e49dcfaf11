package job

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// Stream is Stdout or Stderr.
type Stream uint8

// The streams of a process. A terminal has only Stdout.
const (
	Stdout Stream = iota
	Stderr
)

// Offsets counts bytes of each Stream.
type Offsets [2]int64

// Chunk is a run of output from one stream.
type Chunk struct {
	Stream Stream
	Text   string
}

type run struct {
	stream Stream
	size   int32
}

// Log keeps the end of a process's output, in the order of its arrival. None of its
// cuts falls inside a UTF-8 character.
type Log struct {
	mu       sync.Mutex
	room     sync.Cond
	limit    int
	data     bytes.Buffer
	runs     []run   // how data divides between the streams
	start    Offsets // of data
	dropped  int64   // since the last Take
	held     bool
	finished bool
	written  time.Time
	changed  chan struct{} // nil unless someone waits
}

// NewLog returns a log that keeps limit bytes.
func NewLog(limit int) *Log {
	l := &Log{limit: limit, written: time.Now()}
	l.room.L = &l.mu
	return l
}

func (l *Log) add(stream Stream, p []byte) {
	if len(p) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.held && !l.finished && l.data.Len() > 0 && l.data.Len()+len(p) > l.limit {
		l.room.Wait()
	}
	l.data.Write(p)
	if last := len(l.runs) - 1; last >= 0 && l.runs[last].stream == stream {
		l.runs[last].size += int32(len(p))
	} else {
		l.runs = append(l.runs, run{stream, int32(len(p))})
	}
	if !l.held {
		l.trimLocked()
	}
	l.written = time.Now()
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

func (l *Log) trimLocked() {
	excess := l.data.Len() - l.limit
	if excess <= 0 {
		return
	}
	excess = nextCharacter(l.data.Bytes(), excess)
	l.data.Next(excess)
	l.dropped += int64(excess)
	for excess > 0 {
		first := &l.runs[0]
		n := min(excess, int(first.size))
		l.start[first.stream] += int64(n)
		excess -= n
		first.size -= int32(n)
		if first.size == 0 {
			l.runs = l.runs[1:]
		}
	}
}

// nextCharacter moves i past the rest of a character that it would cut.
func nextCharacter(p []byte, i int) int {
	for end := min(len(p), i+utf8.UTFMax-1); i < end && !utf8.RuneStart(p[i]); {
		i++
	}
	return i
}

// Shrink lowers the limit, and frees the memory above it.
func (l *Log) Shrink(limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = min(l.limit, limit)
	l.trimLocked()
	l.data = *bytes.NewBuffer(bytes.Clone(l.data.Bytes()))
	l.runs = append([]run(nil), l.runs...)
}

// Hold sets whether writers wait for a Take when the log is full, so that nothing is dropped.
func (l *Log) Hold(on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = on
	if !on {
		l.trimLocked()
	}
	l.room.Broadcast()
}

// Finish says that the process has ended. A held log then makes room for what is left
// in the pipes, so that the job's end does not wait for a stalled reader.
func (l *Log) Finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finished = true
	l.room.Broadcast()
}

// Changed is closed by the next write. Call it before reading, to miss none.
func (l *Log) Changed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

// Silence is the time since the last write.
func (l *Log) Silence() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.written)
}

// Take removes and returns the output, with the number of bytes lost before it.
func (l *Log) Take() (chunks []Chunk, dropped int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.runs {
		chunks = append(chunks, Chunk{r.stream, string(l.data.Next(int(r.size)))})
		l.start[r.stream] += int64(r.size)
	}
	dropped, l.dropped, l.runs = l.dropped, 0, nil
	l.room.Broadcast()
	return chunks, dropped
}

// Excerpt is a part of each stream.
type Excerpt struct {
	Text    [2]string
	Dropped Offsets // asked for, but no longer kept
	Next    Offsets
}

// Since returns each stream from an offset, and removes nothing.
func (l *Log) Since(from Offsets) Excerpt {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := Excerpt{Next: l.start}
	var text [2]strings.Builder
	data := l.data.Bytes()
	for _, r := range l.runs {
		part := data[:r.size]
		data = data[r.size:]
		if skip := max(from[r.stream], 0) - e.Next[r.stream]; skip > 0 {
			part = part[nextCharacter(part, int(min(skip, int64(r.size)))):]
		}
		text[r.stream].Write(part)
		e.Next[r.stream] += int64(r.size)
	}
	for stream := range text {
		e.Text[stream] = text[stream].String()
		e.Dropped[stream] = max(l.start[stream]-max(from[stream], 0), 0)
	}
	return e
}

// Writer returns a writer of one stream, which never fails and is not for concurrent use.
// It turns bytes that are not UTF-8 into U+FFFD, and keeps back an unfinished character
// until the rest comes or it is closed.
func (l *Log) Writer(stream Stream) io.WriteCloser {
	return transform.NewWriter(streamWriter{l, stream}, runes.ReplaceIllFormed())
}

type streamWriter struct {
	log    *Log
	stream Stream
}

func (w streamWriter) Write(p []byte) (int, error) {
	w.log.add(w.stream, p)
	return len(p), nil
}
