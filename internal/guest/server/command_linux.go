package server

import (
	"bufio"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentproto/wire"
	"sallyport/internal/guest/proc"
)

var (
	errRetired  = errors.New("it has ended, or was killed because nobody was attached")
	errReplaced = errors.New("this client is no longer the latest")
)

// command joins a process to its session. It is retired when its client has the
// exit code, or when nobody is there to want it.
type command struct {
	process  *proc.Process
	stdio    *proc.Stdio
	session  *wire.Session
	detached bool
	patience time.Duration
	changed  chan struct{} // tells run that connections has changed

	mu          sync.Mutex
	client      string // the latest to attach
	connections int    // more than one only while a replaced one winds up
	retired     bool
}

func newCommand(process *proc.Process, stdio *proc.Stdio, detached bool, patience time.Duration) *command {
	return &command{
		process: process, stdio: stdio, session: wire.NewAgentSession(),
		detached: detached, patience: patience, changed: make(chan struct{}, 1),
	}
}

// run serves the command until it is retired, and returns its exit code.
func (c *command) run() int {
	go c.obey()
	go c.feed()
	reported := make(chan struct{})
	go func() {
		defer close(reported)
		c.report()
	}()
	c.awaitRetirement()
	c.kill()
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
				abandoned = time.After(c.patience)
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

// kill retires the command, and ends its process group if the process still runs.
func (c *command) kill() {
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

// attach serves the connection from accept until it fails or is replaced. accept is
// not called if the error is errRetired or errReplaced.
func (c *command) attach(client string, resume bool, accept func() (net.Conn, error)) error {
	connection, err := c.connect(client, resume, accept)
	if err != nil {
		return err
	}
	_, err = connection.Run()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countLocked(-1)
	return err
}

func (c *command) connect(client string, resume bool, accept func() (net.Conn, error)) (*wire.Connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired {
		return nil, errRetired
	}
	if resume && client != c.client {
		return nil, errReplaced
	}
	conn, err := accept()
	if err != nil {
		return nil, err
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

// obey carries out signals and resizes. It skips a line that makes no sense.
func (c *command) obey() {
	for lines := bufio.NewScanner(c.session.Receiver(wire.Control)); lines.Scan(); {
		var e wire.Event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			continue
		}
		if e.Signal == "" {
			_ = c.stdio.Resize(e.Rows, e.Cols) // fails only if the terminal is gone
		} else if sig := unix.SignalNum(e.Signal); sig != 0 {
			c.process.Signal(sig, e.Group)
		}
	}
}

func (c *command) feed() {
	input := c.session.Receiver(wire.Stdin)
	defer input.Stop()
	if !c.detached {
		c.stdio.Feed(input)
	}
}

// report sends all the output, and then the exit code.
func (c *command) report() {
	var outputs sync.WaitGroup
	for id, src := range map[wire.Stream]*os.File{wire.Stdout: c.stdio.Out, wire.Stderr: c.stdio.Err} {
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
	c.stdio.Release()
	status := c.session.Sender(wire.Status)
	_, _ = status.Write([]byte{byte(code)}) // fails only if nobody wants it
	status.End()
}
