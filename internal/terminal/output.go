package terminal

import (
	"fmt"
	"io"

	"sallyport/internal/terminal/escape"
	"sallyport/internal/terminal/screen"
)

// clearScreen stands in for a session's full reset, which would also drop the user's scrollback.
const clearScreen = "\x1b[H\x1b[2J"

// takeLocked passes one token of the sandbox's to the terminal, or drops it.
func (t *Terminal) takeLocked(token *escape.Token) {
	if token.Kind == escape.CSI && (token.Name == "?h" || token.Name == "?l") && len(token.Params) > 1 {
		for i, mode := range token.Params {
			raw := fmt.Appendf(nil, "\x1b[?%d%s", mode, token.Name[1:])
			t.takeLocked(&escape.Token{Kind: escape.CSI, Name: token.Name, Params: token.Params[i : i+1], Raw: raw})
		}
		return
	}
	switch v := judge(token); {
	case v == safe:
		t.passLocked(token)
	case t.Session && token.Kind == escape.Invalid:
		t.passLocked(&escape.Token{Kind: escape.Text, Raw: []byte("\ufffd")})
	case t.Session, v == refused:
	default:
		if t.buf = append(t.buf, token.Raw...); v == unknown && !t.tainted {
			t.tainted = true
			t.alertLocked()
		}
	}
}

// passLocked passes a safe token. It rewrites those on which terminals differ, so that the model is right about all of them.
func (t *Terminal) passLocked(token *escape.Token) {
	reset, wasAlternate := token.Kind == escape.Short && token.Name == "c", t.screen.Alternate()
	if reset {
		t.buf = append(t.buf, t.screen.Undo()...)
	}
	t.screen.Apply(token)
	t.noteMovement(token)
	switch {
	case setsTitle(token):
		t.alertLocked()
	case reset && t.Session:
		t.buf = append(t.buf, clearScreen...)
	case token.Name != "?h" && token.Name != "?l" || !screen.IsAlternateMode(token.Param(0, 0)):
		t.buf = append(t.buf, token.Raw...)
	case t.screen.Alternate() == wasAlternate:
	case wasAlternate:
		t.buf, t.redrawn = append(t.buf, screen.LeaveAlternate...), 0
	default:
		t.buf = append(t.buf, screen.EnterAlternate...)
	}
}

// TextOnly returns a writer that passes to w the text, tabs and line feeds of a terminal's output.
// It calls failed when w takes no more.
func TextOnly(w io.Writer, failed func()) io.Writer { return &textWriter{w: w, failed: failed} }

type textWriter struct {
	w       io.Writer
	failed  func()
	scanner escape.Scanner
}

func (w *textWriter) Write(p []byte) (int, error) {
	var text []byte
	w.scanner.Scan(p, func(t *escape.Token) {
		if t.Kind == escape.Text || t.Raw[0] == '\n' || t.Raw[0] == '\t' {
			text = append(text, t.Raw...)
		}
	})
	if _, err := w.w.Write(text); err != nil {
		w.failed()
		return 0, err
	}
	return len(p), nil
}
