package server

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentproto/wire"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
)

var (
	errRetired  = failure{http.StatusGone, "it has ended, or was killed because nobody was attached"}
	errReplaced = failure{http.StatusConflict, "this client is no longer the latest"}
)

// command joins a process to its session. It is retired when its client has the
// exit code, or when no client has attached in time.
type command struct {
	job.Entry
	process       *proc.Process
	session       *wire.Session
	detached      bool
	attachTimeout time.Duration
	changed       chan struct{} // tells run that connections has changed

	mu          sync.Mutex
	client      string // the latest to attach
	connections int    // more than one only while a replaced one is closing
	retired     bool
}

// run serves the command until it is retired, and returns its exit code.
func (c *command) run() int {
	go c.handleControl()
	go c.copyInput()
	reported := make(chan struct{})
	go func() {
		defer close(reported)
		c.sendOutput()
	}()
	c.awaitRetirement()
	c.End(false)
	<-reported
	return c.process.Wait()
}

func (c *command) awaitRetirement() {
	for {
		var abandoned <-chan time.Time
		var exited <-chan struct{}
		if !c.attached() {
			if c.detached {
				exited = c.process.Exited()
			} else {
				abandoned = time.After(c.attachTimeout)
			}
		}
		select {
		case <-c.changed:
			continue
		case <-c.session.Delivered():
		case <-abandoned:
		case <-exited:
		}
		return
	}
}

// Evictable is false: a command keeps its place until it is retired.
func (c *command) Evictable() bool { return false }

// End retires the command, and ends its process group if the process still runs.
func (c *command) End(bool) {
	c.mu.Lock()
	c.retired = true
	c.mu.Unlock()
	c.process.Signal(unix.SIGKILL, true)
	c.session.Close()
}

func (c *command) attached() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.connections > 0
}

// attach upgrades w, and serves that connection until it fails or is replaced. It returns an
// error only if it has not upgraded w.
func (c *command) attach(w http.ResponseWriter, client string, resume bool) error {
	connection, err := c.connect(w, client, resume)
	if connection == nil {
		return err
	}
	_, _ = connection.Run() // the client reconnects if it needs to
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countLocked(-1)
	return nil
}

// connect returns neither a connection nor an error if the upgrade fails.
func (c *command) connect(w http.ResponseWriter, client string, resume bool) (*wire.Connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired {
		return nil, errRetired
	}
	if resume && client != c.client {
		return nil, errReplaced
	}
	conn, err := upgrade(w)
	if err != nil {
		return nil, nil
	}
	if client != c.client {
		c.client = client
		c.session.Restart()
	}
	c.countLocked(+1)
	return c.session.Connect(conn), nil
}

func (c *command) countLocked(delta int) {
	c.connections += delta
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// handleControl carries out signals and resizes. It skips a line that makes no sense.
func (c *command) handleControl() {
	for lines := bufio.NewScanner(c.session.Receiver(wire.Control)); lines.Scan(); {
		var e wire.Event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			continue
		}
		if e.Signal == "" {
			_ = c.process.Stdio.Resize(e.Rows, e.Cols) // fails only if the terminal is gone
		} else if sig := unix.SignalNum(e.Signal); sig != 0 {
			c.process.Signal(sig, e.Group)
		}
	}
}

func (c *command) copyInput() {
	input := c.session.Receiver(wire.Stdin)
	defer input.Stop()
	if !c.detached {
		c.process.Stdio.Feed(input)
	}
}

// sendOutput sends all the output, and then the exit code.
func (c *command) sendOutput() {
	var outputs sync.WaitGroup
	for id, src := range map[wire.Stream]*os.File{wire.Stdout: c.process.Stdio.Out, wire.Stderr: c.process.Stdio.Err} {
		outputs.Go(func() {
			w := c.session.Sender(id)
			defer w.End()
			if src != nil {
				c.process.Collect(w, src, w.Stopped())
			}
		})
	}
	outputs.Wait()
	code := c.process.Wait()
	c.process.Stdio.Release()
	status := c.session.Sender(wire.Status)
	_, _ = status.Write([]byte{byte(code)}) // fails only if the command is retired
	status.End()
}
