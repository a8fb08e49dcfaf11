package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/term"

	"sallyport/api"
	"sallyport/internal/localclient"
)

// settleTime is how long answers are ignored after the selection has moved by itself,
// so that a key meant for one prompt never lands on another.
const settleTime = 400 * time.Millisecond

const (
	enterScreen = "\x1b[?1049h\x1b[?25l"
	leaveScreen = "\x1b[?25h\x1b[?1049l"
)

var scopeKeys = map[string]api.Scope{"o": api.ScopeOnce, "t": api.ScopeTemporary, "s": api.ScopeSandbox, "a": api.ScopeAlways}

// inbox is the state of the interactive approver. It does no I/O.
type inbox struct {
	prompts  []api.Prompt // in order of arrival
	selected string       // a prompt's id
	moved    time.Time    // when the selection last changed without a key
	denying  bool         // the next scope key denies
	wildcard bool         // answer for the suggested wildcard
	online   bool
	status   string
}

func (in *inbox) index() int {
	return slices.IndexFunc(in.prompts, func(p api.Prompt) bool { return p.ID == in.selected })
}

func (in *inbox) apply(e api.Event, now time.Time) {
	at := in.index()
	switch e.Type {
	case api.EventReady:
		in.online = true
	case eventOffline:
		in.online, in.prompts = false, nil
	case api.EventPrompt:
		p := e.Body.(api.Prompt)
		if i := slices.IndexFunc(in.prompts, func(q api.Prompt) bool { return q.ID == p.ID }); i >= 0 {
			in.prompts[i] = p
		} else {
			in.prompts = append(in.prompts, p)
		}
	case api.EventPromptClosed:
		closed := e.Body.(api.ClosedPrompt)
		in.prompts = slices.DeleteFunc(in.prompts, func(p api.Prompt) bool { return p.ID == closed.ID })
		in.status = describeClosed(closed)
	}
	if in.index() < 0 && len(in.prompts) > 0 {
		in.choose(at)
		in.moved = now
	}
}

func (in *inbox) choose(i int) {
	in.selected, in.denying, in.wildcard = in.prompts[min(max(i, 0), len(in.prompts)-1)].ID, false, false
}

// press handles a key, and returns the answer to the selected prompt that it completes.
func (in *inbox) press(key string, now time.Time) *api.Answer {
	at := in.index()
	if at < 0 {
		return nil
	}
	p := in.prompts[at]
	switch key {
	case "j", "\x1b[B", "\x1bOB":
		in.choose(at + 1)
	case "k", "\x1b[A", "\x1bOA":
		in.choose(at - 1)
	case "\x1b":
		in.choose(at)
	}
	if now.Sub(in.moved) < settleTime {
		return nil
	}
	answer := api.Answer{Allow: new(!in.denying), Scope: scopeKeys[key]}
	switch key {
	case "w":
		in.wildcard = !in.wildcard && p.Advice.Wildcard != ""
	case "d":
		in.denying = !in.denying
	case "y", "n":
		answer.Allow, answer.Scope = new(key == "y"), api.ScopeSandbox
	}
	if answer.Scope == "" {
		return nil
	}
	if in.wildcard {
		answer.Rule = p.Advice.Wildcard
	}
	return &answer
}

// runInbox shows the inbox until the user quits or events ends.
func runInbox(ctx context.Context, c *localclient.Client, events <-chan api.Event) error {
	saved, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return err
	}
	defer term.Restore(int(os.Stdin.Fd()), saved) //nolint:errcheck // the terminal has gone
	fmt.Print(enterScreen)
	defer fmt.Print(leaveScreen)

	keys, tick := make(chan string), time.NewTicker(250*time.Millisecond)
	defer tick.Stop()
	go readKeys(keys)
	var in inbox
	for shown := ""; ; {
		select {
		case e, ok := <-events:
			if !ok {
				return nil
			}
			in.apply(e, time.Now())
			if e.Type == api.EventRecord {
				continue
			}
		case key, ok := <-keys:
			if !ok || key == "q" || key == "\x03" || key == "\x04" {
				return nil
			}
			if answer := in.press(key, time.Now()); answer != nil {
				if err := c.Answer(ctx, in.selected, *answer); err != nil {
					in.status = err.Error()
				}
			}
		case <-tick.C:
		}
		width, height, err := term.GetSize(int(os.Stdout.Fd()))
		if err != nil || width < 20 {
			width, height = 80, 24
		}
		if screen := in.render(width-1, height); screen != shown {
			fmt.Print(screen)
			shown = screen
		}
	}
}

// readKeys takes each read for one key, so pasted text matches none.
func readKeys(keys chan<- string) {
	defer close(keys)
	for buf := make([]byte, 4096); ; {
		n, err := os.Stdin.Read(buf)
		if err != nil {
			return
		}
		keys <- string(buf[:n])
	}
}
