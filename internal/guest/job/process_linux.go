package job

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/proc"
)

// Options are the settings of a Process, beside its proc.Attr and its Program.
type Options struct {
	Output   *Log             // required
	Terminal *agentproto.Size // nil means pipes
	Timeout  time.Duration    // zero means none
	Input    string           // the start of stdin; at most MaxInput bytes
}

// Process is a job that is one process, in a session of its own. It is done when that
// process has ended, even if others that it left in the background still hold its output.
type Process struct {
	*Job
	process  *proc.Process
	terminal bool
	stops    chan stop
	killed   atomic.Bool
}

// stop is an order to end a Process.
type stop struct {
	signal syscall.Signal
	grace  time.Duration // until SIGKILL
}

// Start starts program.
func Start(attr proc.Attr, program Program, o Options) (*Process, error) {
	j := &Process{Job: newJob(o.Output), terminal: o.Terminal != nil, stops: make(chan stop)}
	spec := proc.Spec{Args: program.Args, Terminal: o.Terminal}
	err := j.input.Add(o.Input)
	if err == nil && program.Script != "" {
		spec.Script, err = newScript(program.Script)
		defer spec.Script.Close()
	}
	if err == nil {
		j.process, err = proc.Start(attr, spec)
	}
	if err != nil {
		return nil, err
	}
	go j.run(o.Timeout)
	return j, nil
}

func (j *Process) run(timeout time.Duration) {
	go func() {
		defer j.input.Discard()
		j.process.Stdio.Feed(j.input)
	}()
	var outputs sync.WaitGroup
	ended := make(chan struct{}) // during a stop's grace, the process's children may outlast it and write
	for stream, src := range []*os.File{Stdout: j.process.Stdio.Out, Stderr: j.process.Stdio.Err} {
		if src != nil {
			outputs.Go(func() {
				w := j.Output.Writer(Stream(stream))
				defer w.Close()
				proc.CollectUntil(ended, w, src, nil)
			})
		}
	}
	j.supervise(timeout)
	j.outcome.Code = j.process.Wait()
	j.outcome.WallTime = time.Since(j.Started)
	j.outcome.Stopped = j.killed.Load()
	close(ended)
	j.Output.Finish()
	outputs.Wait()
	j.input.Discard()
	j.process.Stdio.Release()
	close(j.done)
}

// supervise returns when the process has ended. After a stop or the timeout, that is when its
// whole session has, or has been sent SIGKILL. Of several stops, the first grace to run out counts.
func (j *Process) supervise(timeout time.Duration) {
	const poll = 25 * time.Millisecond // nothing tells of a session's end
	exited, timedOut := j.process.Exited(), After(timeout)
	var deadline time.Time
	var kill, again <-chan time.Time
	begin := func(s stop) {
		j.process.SignalSession(s.signal)
		if at := time.Now().Add(s.grace); kill == nil || at.Before(deadline) {
			deadline, kill = at, time.After(s.grace)
		}
	}
	for {
		select {
		case <-exited:
			if kill == nil {
				return
			}
			exited, again = nil, time.After(0)
		case <-again:
			if !j.process.SignalSession(0) {
				return
			}
			again = time.After(poll)
		case <-timedOut:
			j.outcome.TimedOut = kill == nil
			begin(stop{unix.SIGTERM, Grace})
		case s := <-j.stops:
			if !j.outcome.TimedOut {
				j.killed.Store(true)
			}
			begin(s)
		case <-kill:
			j.process.SignalSession(unix.SIGKILL)
			return
		}
	}
}

// Stop is StopWith SIGTERM and Grace.
func (j *Process) Stop() { j.StopWith(unix.SIGTERM, Grace) }

// StopWith sends sig to the job and all it has started, and SIGKILL after grace. It
// does not wait, and does nothing to a job that has ended.
func (j *Process) StopWith(sig syscall.Signal, grace time.Duration) {
	go func() {
		select {
		case j.stops <- stop{sig, grace}:
		case <-j.done:
		}
	}()
}

// Signal sends sig to the job's process group, unless it has ended.
func (j *Process) Signal(sig syscall.Signal) { j.process.Signal(sig, true) }

// Kill sends sig to the job and all it has started, unless it has ended.
func (j *Process) Kill(sig syscall.Signal) {
	if j.process.Running() {
		j.killed.Store(true)
		j.process.SignalSession(sig)
	}
}

// Type queues input. Without a terminal to do it, a lone Ctrl-C becomes SIGINT, if the job's output is text.
func (j *Process) Type(input string) error {
	if input == commands.CtrlC && !j.terminal && !j.Output.options.Binary {
		j.Signal(unix.SIGINT)
		return nil
	}
	return j.input.Add(input)
}

// EndInput closes stdin after the queued input.
func (j *Process) EndInput() { j.input.End() }

// Resize sets the size of the job's terminal, if it has one.
func (j *Process) Resize(size agentproto.Size) error {
	return j.process.Stdio.Resize(size.Rows, size.Cols)
}
