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
	stop     func()
	killed   atomic.Bool
}

// Start starts program.
func Start(attr proc.Attr, program Program, o Options) (*Process, error) {
	j := &Process{Job: newJob(o.Output), terminal: o.Terminal != nil}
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
	stopped := make(chan struct{})
	j.stop = sync.OnceFunc(func() { close(stopped) })
	go j.run(o.Timeout, stopped)
	return j, nil
}

func (j *Process) run(timeout time.Duration, stopped <-chan struct{}) {
	go func() {
		defer j.input.Discard()
		j.process.Stdio.Feed(j.input)
	}()
	var outputs sync.WaitGroup
	for stream, src := range []*os.File{Stdout: j.process.Stdio.Out, Stderr: j.process.Stdio.Err} {
		if src != nil {
			outputs.Go(func() {
				w := j.Output.Writer(Stream(stream))
				defer w.Close()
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
	j.input.Discard()
	j.process.Stdio.Release()
	close(j.done)
}

func (j *Process) terminate() {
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
func (j *Process) Stop() { j.stop() }

// Kill sends sig to the job and all it has started, unless it has ended.
func (j *Process) Kill(sig syscall.Signal) {
	if j.process.Running() {
		j.killed.Store(true)
		j.process.SignalSession(sig)
	}
}

// Type queues input. Without a terminal to do it, a lone Ctrl-C becomes SIGINT.
func (j *Process) Type(input string) error {
	if input == commands.CtrlC && !j.terminal {
		j.process.Signal(unix.SIGINT, true)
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
