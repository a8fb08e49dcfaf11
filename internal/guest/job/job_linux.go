package job

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/proc"
)

// Grace is the time between a stop's SIGTERM and its SIGKILL.
const Grace = 250 * time.Millisecond

// Options are the settings of a job beside its site and program.
type Options struct {
	Output   *Log             // required
	Terminal *agentproto.Size // nil means pipes
	Timeout  time.Duration    // zero means none
}

// Outcome is how a job ended.
type Outcome struct {
	Code     int // 128+n after signal n
	TimedOut bool
	Stopped  bool // by Stop, or after Kill
	WallTime time.Duration
}

// Job is one process, in a session of its own. It is done when that process has
// ended, even if others that it left in the background still hold its output.
type Job struct {
	Output  *Log
	Input   *Input
	Started time.Time

	process  *proc.Process
	stdio    *proc.Stdio
	terminal bool
	stop     func()
	killed   atomic.Bool
	done     chan struct{} // closed once outcome is set and Output is complete
	outcome  Outcome
}

// Start starts program.
func Start(site Site, program Program, o Options) (*Job, error) {
	j := &Job{Output: o.Output, Input: NewInput(), Started: time.Now(), terminal: o.Terminal != nil, done: make(chan struct{})}
	var script *os.File
	var err error
	if program.Script != "" {
		if script, err = NewScript(program.Script); err != nil {
			return nil, err
		}
		defer script.Close()
	}
	if j.terminal {
		j.stdio, err = proc.Terminal(site.User.UID, o.Terminal.Rows, o.Terminal.Cols)
	} else {
		j.stdio, err = proc.Pipes(site.User.UID, site.User.GID)
	}
	if err != nil {
		return nil, err
	}
	if j.process, err = site.Spawn(program.Args, j.stdio, script); err != nil {
		j.stdio.Close()
		return nil, err
	}
	stopped := make(chan struct{})
	j.stop = sync.OnceFunc(func() { close(stopped) })
	go j.run(o.Timeout, stopped)
	return j, nil
}

func (j *Job) run(timeout time.Duration, stopped <-chan struct{}) {
	go func() {
		defer j.Input.Discard()
		j.stdio.Feed(j.Input)
	}()
	var outputs sync.WaitGroup
	for stream, src := range []*os.File{Stdout: j.stdio.Out, Stderr: j.stdio.Err} {
		if src != nil {
			outputs.Go(func() {
				w := j.Output.Writer(Stream(stream))
				defer w.Flush()
				j.process.Collect(w, src, nil)
			})
		}
	}
	select {
	case <-j.process.Exited():
	case <-After(timeout):
		j.outcome.TimedOut = true
		j.terminate()
	case <-stopped:
		j.killed.Store(true)
		j.terminate()
	}
	j.outcome.Code = j.process.Wait()
	j.outcome.WallTime = time.Since(j.Started)
	j.outcome.Stopped = j.killed.Load()
	j.Output.Finish()
	outputs.Wait()
	j.Input.Discard()
	j.stdio.Release()
	close(j.done)
}

func (j *Job) terminate() {
	j.process.SignalSession(unix.SIGTERM)
	grace := time.After(Grace)
	select {
	case <-j.process.Exited():
		if !j.process.SignalSession(0) {
			return
		}
		<-grace
	case <-grace:
	}
	j.process.SignalSession(unix.SIGKILL)
}

// Stop sends SIGTERM to the job and all it has started, and SIGKILL after Grace. It
// does not wait, and does nothing to a job that has ended.
func (j *Job) Stop() { j.stop() }

// Kill sends sig to the job and all it has started, unless it has ended.
func (j *Job) Kill(sig syscall.Signal) {
	if j.process.Running() {
		j.killed.Store(true)
		j.process.SignalSession(sig)
	}
}

// Type queues input. Without a terminal to do it, a lone Ctrl-C becomes SIGINT.
func (j *Job) Type(input string) error {
	if input == "\x03" && !j.terminal {
		j.process.Signal(unix.SIGINT, true)
		return nil
	}
	return j.Input.Add(input)
}

// Resize sets the size of the job's terminal, if it has one.
func (j *Job) Resize(size agentproto.Size) error { return j.stdio.Resize(size.Rows, size.Cols) }

// Done is closed when the job has ended and its output is complete.
func (j *Job) Done() <-chan struct{} { return j.done }

// Outcome reports how the job ended, and whether it has.
func (j *Job) Outcome() (Outcome, bool) {
	select {
	case <-j.done:
		return j.outcome, true
	default:
		return Outcome{}, false
	}
}

// Running reports whether the job has yet to be done.
func (j *Job) Running() bool {
	_, done := j.Outcome()
	return !done
}

// Wait returns when the job is done, ctx ends or limit fires.
func (j *Job) Wait(ctx context.Context, limit <-chan time.Time) {
	select {
	case <-j.done:
	case <-ctx.Done():
	case <-limit:
	}
}

// Follow gives emit the output as it comes, until the job is done, ctx ends or emit
// fails. The process waits for a slow emit, so nothing more is dropped. After a
// silence of the given length, emit is called with nothing.
func (j *Job) Follow(ctx context.Context, silence time.Duration, emit func(chunks []Chunk, dropped int64) error) error {
	j.Output.Hold(true)
	defer j.Output.Hold(false)
	return j.Output.Follow(ctx, j, silence, emit)
}

// Source is a command that writes output until it is done.
type Source interface {
	Running() bool
	Done() <-chan struct{}
}

// Follow is Job.Follow for any source, except that the source does not wait for a slow emit.
func (l *Log) Follow(ctx context.Context, from Source, silence time.Duration, emit func(chunks []Chunk, dropped int64) error) error {
	for quiet := false; ; {
		changed, running := l.Changed(), from.Running()
		if chunks, dropped := l.Take(); len(chunks) > 0 || quiet {
			if err := emit(chunks, dropped); err != nil {
				return err
			}
		}
		if !running {
			return nil
		}
		quiet = false
		select {
		case <-changed:
		case <-from.Done():
		case <-After(silence):
			quiet = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// After is time.After, except that zero means never.
func After(d time.Duration) <-chan time.Time {
	if d == 0 {
		return nil
	}
	return time.After(d)
}
