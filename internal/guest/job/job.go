package job

import (
	"context"
	"io"
	"time"
)

// Grace is the time between a stop's SIGTERM and its SIGKILL.
const Grace = 250 * time.Millisecond

// Outcome is how a job ended.
type Outcome struct {
	Code       int // 128+n after signal n
	TimedOut   bool
	Stopped    bool // by Stop, or after Kill
	ShellEnded bool // the command took its shell, and the shell's state, with it
	WallTime   time.Duration
}

// Job is what a Process and a shell's Command have in common.
type Job struct {
	Output  *Log
	Started time.Time

	input   *inputQueue
	done    chan struct{} // closed once outcome is set and Output is complete
	outcome Outcome
}

func newJob(output *Log) *Job {
	return &Job{Output: output, Started: time.Now(), input: newInputQueue(), done: make(chan struct{})}
}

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

// Follow takes the output from some offsets on and gives it to emit as it comes, until the job is
// done, ctx ends or emit fails. After a silence of the given length it calls quiet. A slow emit
// loses output, unless the caller has turned on Output.Hold.
func (j *Job) Follow(ctx context.Context, from Offsets, silence time.Duration, emit func(Chunk) error, quiet func() error) error {
	for {
		changed, running := j.Output.Changed(), j.Running()
		for _, c := range j.Output.Read(from) {
			from[c.Stream] = c.End()
			j.Output.Take(from)
			if err := emit(c); err != nil {
				return err
			}
		}
		if !running {
			return nil
		}
		select {
		case <-changed:
		case <-j.done:
		case <-After(silence):
			if err := quiet(); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Feed copies r to the job's input, waiting while that is full. With an offset, r begins that many
// bytes into the input, and what the job has been given already is skipped. It returns how many
// bytes the job has been given in all.
func (j *Job) Feed(ctx context.Context, r io.Reader, offset *int64) (int64, error) {
	return j.input.Feed(ctx, r, offset)
}

// After is time.After, except that zero means never.
func After(d time.Duration) <-chan time.Time {
	if d == 0 {
		return nil
	}
	return time.After(d)
}
