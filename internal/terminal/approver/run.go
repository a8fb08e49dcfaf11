package approver

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"sallyport/api"
	"sallyport/client"
)

const (
	// These also have the terminal mark pasted text, with pasteStart and pasteEnd.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?2004h"
	leaveScreen = "\x1b[?2004l\x1b[?25h\x1b[?1049l"

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"

	escapeKey = "\x1b"
	pastedKey = "pasted text"
	inboxKeys = "jkadAD1234wtynosq" + escapeKey
	// maxBurst is the most keys that a quick typist, or a slow link, puts into one read.
	maxBurst = 4
)

var arrowKeys = strings.NewReplacer("\x1b[B", "j", "\x1bOB", "j", "\x1b[A", "k", "\x1bOA", "k")

// unfinishedKey matches the start of an escape sequence that a slow link has split. The rest
// must not be taken for a key: an up arrow ends in A.
var unfinishedKey = regexp.MustCompile(`\x1b(\[[0-9;]{0,16}|O)?$`)

// keyPress has the time at which a key came, which may be long before it is handled.
type keyPress struct {
	key string
	at  time.Time
}

// Run shows the inbox until the user quits or events ends.
func Run(ctx context.Context, c *client.Client, events <-chan api.Event) error {
	saved, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return err
	}
	defer term.Restore(int(os.Stdin.Fd()), saved) //nolint:errcheck // the terminal has gone
	fmt.Print(enterScreen)
	defer fmt.Print(leaveScreen)
	Show(ctx, c, events, Console{Keys: os.Stdin, Out: os.Stdout})
	return nil
}

// Console is a terminal in raw mode, which has the size of stdout and a screen to draw on.
type Console struct {
	Keys io.Reader
	Out  io.Writer
	// Exits says how to leave, if q does anything but quit.
	Exits []string
}

// Show is Run on a terminal that the caller has prepared.
func Show(ctx context.Context, c *client.Client, events <-chan api.Event, console Console) {
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	keys, tick := make(chan keyPress, 64), time.NewTicker(250*time.Millisecond)
	defer tick.Stop()
	go func() {
		defer interrupt() // even while the daemon does not reply
		readKeys(console.Keys, keys)
	}()
	in := inbox{exits: console.Exits}
	shown := ""
	draw := func() {
		width, height, err := term.GetSize(int(os.Stdout.Fd()))
		if err != nil || width < 20 {
			width, height = 80, 24
		}
		if screen := in.render(width-1, height, time.Now()); screen != shown {
			_, _ = io.WriteString(console.Out, screen) // if the terminal is gone, its keys end too
			shown = screen
		}
	}
	for {
		select {
		case e, ok := <-events:
			if !ok {
				return
			}
			in.apply(e, time.Now())
			if e.Type == api.EventRecord {
				continue
			}
		case pressed := <-keys:
			if pressed.key == "q" {
				return
			}
			if a := in.press(pressed.key, pressed.at); a != nil {
				in.status = "Answering..."
				draw()
				in.send(ctx, c, a)
			}
		case <-tick.C:
			in.tidyIfIdle(time.Now())
		case <-ctx.Done():
			return
		}
		draw()
	}
}

// send gives the daemon an answer, unless it is a denial with effects that have not been confirmed.
func (in *inbox) send(ctx context.Context, c *client.Client, a *inboxAnswer) {
	var err error
	if confirmed := a.effects; !a.allow {
		if a.effects, err = denialEffects(ctx, c, a); err != nil {
			in.status = "Nothing was denied, since what else it would change is unknown: " + err.Error()
			return
		} else if a.effects != nil && !slices.Equal(a.effects, confirmed) {
			in.confirming, in.status, a.drawn = a, "", time.Time{}
			if confirmed != nil {
				in.status = "Nothing was denied yet: what else it changes is different now."
			}
			return
		}
	}
	results := []api.AnswerResult{{}}
	if first := a.rows[0]; a.group {
		group := api.GroupAnswer{Allow: &a.allow, Scope: a.scope}
		for _, r := range a.rows {
			group.Prompts = append(group.Prompts, api.ShownPrompt{ID: r.ID, Version: r.Version, Rule: r.rule()})
		}
		results, err = c.AnswerGroup(ctx, group)
	} else {
		err = c.Answer(ctx, first.ID, api.Answer{Allow: &a.allow, Scope: a.scope, Rule: first.rule(), Version: first.Version})
	}
	if err != nil {
		results = []api.AnswerResult{{Error: err.Error()}}
	}
	in.finish(a, results, time.Now())
}

// denialEffects asks what the wildcards of a denial would change beyond their rows.
func denialEffects(ctx context.Context, c *client.Client, a *inboxAnswer) (effects []string, err error) {
	asked := map[string]bool{"": true}
	for _, r := range a.rows {
		if asked[r.rule()] {
			continue
		}
		asked[r.rule()] = true
		preview, err := c.Preview(ctx, api.Change{Action: api.ChangeDeny, SandboxID: r.SandboxID, Instance: r.Instance, Rule: r.rule(), Scope: a.scope})
		if err != nil {
			return nil, err
		}
		for _, effect := range preview.Effects {
			effects = append(effects, effect.Message)
		}
		if preview.More > 0 {
			effects = append(effects, fmt.Sprintf("And %d more.", preview.More))
		}
	}
	return effects, nil
}

// readKeys sends the keys that are typed, until Ctrl-C, Ctrl-D or the end of the input. Text
// that the terminal marks as pasted, or that no typist would send at once, is one pastedKey.
func readKeys(from io.Reader, keys chan<- keyPress) {
	pasted := "" // the end of a paste that is still coming
	started := ""
	for buf := make([]byte, 4096); ; {
		n, err := from.Read(buf)
		read, now := string(buf[:n]), time.Now()
		if err != nil || read == "\x03" || read == "\x04" {
			return
		}
		if started != escapeKey || strings.IndexAny(read, "[O") == 0 {
			read = started + read
		}
		started = unfinishedKey.FindString(read)
		typed := arrowKeys.Replace(read)
		switch {
		case pasted != "" || strings.Contains(read, pasteStart):
			if pasted += read; strings.LastIndex(pasted, pasteEnd) > strings.LastIndex(pasted, pasteStart) {
				pasted = ""
			}
			pasted = pasted[max(len(pasted)-len(pasteEnd), 0):]
			keys <- keyPress{pastedKey, now}
		case len(typed) == 1, len(typed) > 1 && typed[0] == escapeKey[0]:
			keys <- keyPress{typed, now}
		case len(typed) <= maxBurst && strings.Trim(typed, inboxKeys) == "", strings.Trim(typed, "jk") == "":
			for _, key := range typed {
				keys <- keyPress{string(key), now}
			}
		default:
			keys <- keyPress{pastedKey, now}
		}
	}
}
