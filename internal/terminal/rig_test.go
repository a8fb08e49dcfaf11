package terminal

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/api"
	"sallyport/internal/terminal/escape"
	"sallyport/internal/terminal/screen"
)

// desk is a Terminal between a pretend terminal and a pretend command, in a synctest bubble.
// The terminal's replies wait until the test delivers them.
type desk struct {
	*testing.T
	tty  *Terminal
	keys *io.PipeWriter
	deaf atomic.Bool // the command reads no more

	mu      sync.Mutex
	scanner escape.Scanner
	screen  *screen.Screen
	written string // to the terminal
	replies string
	command string // its input
	inbox   string // its keys
	opened  int
	said    string
}

type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func atDesk(t *testing.T, session bool, test func(*desk)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		d := &desk{T: t, scanner: escape.Scanner{MaxString: 1000}, screen: screen.New(24, 80, false)}
		d.tty = New(Options{
			Out: writerFunc(d.display), Err: d.appender(&d.said), Size: func() (int, int) { return 24, 80 },
			Key: DefaultKey, Session: session, Inbox: d.runInbox,
		})
		in, keys := io.Pipe()
		d.keys = keys
		d.tty.Start(in)
		go d.runCommand()
		defer keys.Close()
		defer d.close()
		test(d)
	})
}

func (d *desk) close() {
	select {
	case <-d.tty.closed:
	default:
		d.tty.Close()
	}
}

func (d *desk) appender(to *string) io.Writer {
	return writerFunc(func(s string) {
		d.mu.Lock()
		defer d.mu.Unlock()
		*to += s
	})
}

// display is as talkative as the worst of terminals: it repeats its title, and has the key as its answerback.
func (d *desk) display(output string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.written += output
	d.scanner.Scan([]byte(output), func(t *escape.Token) {
		d.screen.Apply(t)
		d.replies += d.screen.Reply(t)
		if raw := string(t.Raw); raw == "\x05" || raw == "\x1b[21t" || raw == "\x1bZ" || t.Kind == escape.Invalid ||
			t.Name == "P" || t.Name == "_" || strings.HasSuffix(string(t.Data), "52;c;?") {
			d.replies += "\x1da"
		}
	})
}

func (d *desk) runCommand() {
	for buf := make([]byte, 100); !d.deaf.Load(); {
		n, err := d.tty.Read(buf)
		if err != nil {
			return
		}
		_, _ = d.appender(&d.command).Write(buf[:n])
	}
}

func (d *desk) runInbox(_ context.Context, keys io.Reader, out io.Writer) {
	d.mu.Lock()
	d.opened++
	d.mu.Unlock()
	_, _ = io.WriteString(out, "\x1b[Hthe inbox")
	for buf := make([]byte, 100); ; {
		n, err := keys.Read(buf)
		if err != nil || string(buf[:n]) == quitKey {
			return
		}
		_, _ = d.appender(&d.inbox).Write(buf[:n])
	}
}

// print is the command's output.
func (d *desk) print(output string) {
	go func() { _, _ = io.WriteString(d.tty, output) }()
	synctest.Wait()
}

// send is the terminal's input: each string is a read, and is followed by time for all timers.
func (d *desk) send(reads ...string) {
	for _, read := range reads {
		d.sendThen(read, sequenceTime+time.Millisecond)
	}
}

func (d *desk) sendThen(read string, pause time.Duration) {
	_, _ = io.WriteString(d.keys, read)
	time.Sleep(pause)
	synctest.Wait()
}

// take returns one of the desk's strings, and empties it.
func (d *desk) take(s *string) (was string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	was, *s = *s, ""
	return was
}

func (d *desk) want(s *string, want string) {
	d.Helper()
	if got := d.take(s); got != want {
		d.Errorf("got %q, want %q", got, want)
	}
}

func (d *desk) wantScreen(want string) {
	d.Helper()
	if got := strings.TrimSpace(string(d.screen.Text())); got != want {
		d.Errorf("the screen has %q, want %q", got, want)
	}
}

func (d *desk) openInbox(key string) {
	d.send(key)
	d.send(d.take(&d.replies))
}

func (d *desk) prompt(id string) {
	d.tty.Show(api.Event{Type: api.EventPrompt, Body: api.Prompt{ID: id, Subject: api.Subject{Host: id + ".test", Port: 443}, Waiting: 1}})
}

func (d *desk) answer(id string) {
	d.tty.Show(api.Event{Type: api.EventPromptClosed, Body: api.ClosedPrompt{ID: id}})
}
