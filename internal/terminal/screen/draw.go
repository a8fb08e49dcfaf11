package screen

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"sallyport/internal/terminal/escape"
)

// The sequences that switch between the two screens.
const (
	EnterAlternate = "\x1b[?1049h"
	LeaveAlternate = "\x1b[?1049l"
)

const (
	newline   = "\r\n"
	noMargins = "\x1b[?6l\x1b[r" // also moves the cursor home
	// blank does not rest on the model: it undoes whatever could hide or garble text, and clears the screen.
	blank = "\x1b[?2026l\x1b[?5l\x1b[?7h\x1b[4l\x1b(B" + shiftIn + "\x1b[0m" + endLink + noMargins + "\x1b[H\x1b[2J"
)

func appendCells(b []byte, cells []cell) []byte {
	var pen style
	for _, c := range cells {
		if c.r == rightHalf {
			continue
		}
		if c.style != pen {
			b, pen = c.style.appendTo(b), c.style
		}
		b = append(utf8.AppendRune(b, cmp.Or(c.r, ' ')), c.marks...)
	}
	if pen != (style{}) {
		b = style{}.appendTo(b)
	}
	return b
}

// mainCursor returns the main screen's cursor, which is saved while the other is in use.
func (s *Screen) mainCursor() cursor {
	if s.Alternate() {
		return *s.main.saved
	}
	return s.cursor
}

// Draw returns what brings a terminal of the same size, with default modes, to this state. It asks the terminal
// nothing. What the terminal shows stays above, and is scrolled off only if the program needs the whole screen.
func (s *Screen) Draw() []byte {
	c, height := s.mainCursor(), s.rows
	if !s.anchored && len(s.history.lines) == 0 {
		height = s.main.height(c.y)
	}
	b := s.appendMain([]byte("\r\x1b[J"), height)
	y := height - 1
	for _, to := range []*cursor{s.main.saved, &c} {
		if to == nil {
			continue
		}
		if up := y - min(to.y, height-1); up > 0 {
			b, y = fmt.Appendf(b, "\x1b[%dA", up), y-up
		} else if up < 0 {
			b, y = fmt.Appendf(b, "\x1b[%dB", -up), y-up
		}
		if b = s.main.appendColumn(b, *to); to != &c {
			b = to.appendSaving(b, "\x1b7")
		}
	}
	b = s.main.appendKeyboard(b, true)
	if s.Alternate() {
		b = s.alt.appendKeyboard(append(c.appendSaving(b, EnterAlternate), "\x1b[2J"...), true)
		b = s.appendAlternate(b)
	} else if s.hasMargins() || s.changed[modeOrigin] {
		b = s.appendCursor(b)
	}
	if s.title != "" {
		b = append(b, "\x1b]2;"+s.title+"\a"...)
	}
	return s.appendModes(b, true)
}

// appendMain appends the scrollback and the first rows of the main screen, with no line ending after them.
func (s *Screen) appendMain(b []byte, height int) []byte {
	for i, l := range s.history.lines {
		if b = append(b, l...); i == len(s.history.lines)-1 && !strings.HasSuffix(l, newline) {
			b = append(b, newline...)
		}
	}
	lines := s.main.lines[:height]
	for y, l := range lines {
		b = appendCells(b, l.used())
		if y < height-1 && (!l.wrapped || len(l.used()) < s.cols || !lines[y+1].startsWithText()) {
			b = append(b, newline...)
		}
	}
	return b
}

// startsWithText reports whether drawing the line would make a terminal wrap, and fill the new row with no colour.
func (l *line) startsWithText() bool { return len(l.used()) > 0 && l.cells[0].style.bg == 0 }

// appendAlternate draws the alternate screen on one that is blank.
func (s *Screen) appendAlternate(b []byte) []byte {
	for y, l := range s.alt.lines {
		if cells := l.used(); len(cells) > 0 {
			b = appendCells(fmt.Appendf(b, "\x1b[%dH", y+1), cells)
		}
	}
	if c := s.alt.saved; c != nil {
		b = c.appendSaving(fmt.Appendf(b, "\x1b[%d;%dH", c.y+1, c.x+1), "\x1b7")
	}
	return s.appendCursor(b)
}

func (s *Screen) appendMargins(b []byte) []byte {
	if s.hasMargins() {
		b = fmt.Appendf(b, "\x1b[%d;%dr", s.top+1, s.bottom+1)
	}
	if s.changed[modeOrigin] {
		b = append(b, "\x1b[?6h"...)
	}
	return b
}

// appendCursor sets the margins, which moves the cursor, and then places it.
func (s *Screen) appendCursor(b []byte) []byte {
	return s.page.appendColumn(fmt.Appendf(s.appendMargins(b), "\x1b[%dH", s.reportedRow()), s.cursor)
}

// reportedRow returns the cursor's row as the program counts.
func (s *Screen) reportedRow() int {
	if s.changed[modeOrigin] {
		return max(s.y-s.top, 0) + 1
	}
	return s.y + 1
}

// appendColumn moves along c's row. Only writing the last character again leaves a terminal about to wrap.
func (p *page) appendColumn(b []byte, c cursor) []byte {
	if !c.wrapNext || c.y >= len(p.lines) || c.x != len(p.lines[c.y].cells)-1 {
		return fmt.Appendf(b, "\x1b[%dG", c.x+1)
	}
	cells := p.lines[c.y].cells
	if cells[c.x].r == rightHalf {
		c.x--
	}
	return appendCells(fmt.Appendf(b, "\x1b[%dG", c.x+1), cells[c.x:])
}

// Undo returns what takes a terminal in this state to its main screen and its default modes, but for the title.
func (s *Screen) Undo() (b []byte) {
	if s.hasMargins() || s.changed[modeOrigin] {
		b = append(b, "\x1b7\x1b[r\x1b8"...)
	}
	if s.changed[modeOrigin] {
		b = fmt.Appendf(b, "\x1b[?6l\x1b[%d;%dH", s.y+1, s.x+1)
	}
	if s.Alternate() {
		// Leaving brings back the pen and the character sets of the main screen.
		b = s.main.saved.appendPen(append(s.alt.appendKeyboard(b, false), LeaveAlternate...), false)
	}
	return s.appendModes(s.main.appendKeyboard(b, false), false)
}

// Below returns what moves the cursor to a fresh line under all that is on the main screen. It follows Undo.
func (s *Screen) Below() []byte {
	c := s.mainCursor()
	down := s.main.height(c.y) - c.y
	if down == 1 && len(s.main.lines[c.y].used()) == 0 {
		return []byte("\r")
	}
	return bytes.Repeat([]byte(newline), down)
}

// Cover returns what gives a terminal in this state a blank alternate screen with default modes, for someone
// else to draw on. Uncover brings the state back, if the Screen has been given no token in between.
func (s *Screen) Cover() (b []byte) {
	if !s.Alternate() {
		b = append(b, EnterAlternate...)
	}
	if s.usesKeyboardFlags() {
		b = append(b, "\x1b[>0u"...)
	}
	return append(s.appendModes(b, false), blank...)
}

// Uncover undoes Cover. The terminal itself has kept the main screen.
func (s *Screen) Uncover() []byte {
	b := []byte(blank)
	if s.usesKeyboardFlags() {
		b = append(b, "\x1b[<u"...)
	}
	if s.Alternate() {
		b = s.appendAlternate(b)
	} else {
		b = append(s.appendMargins(b), LeaveAlternate...)
	}
	return s.appendModes(b, true)
}

func (s *Screen) usesKeyboardFlags() bool {
	return s.main.keyboard[len(s.main.keyboard)-1] != 0 || s.alt.keyboard[len(s.alt.keyboard)-1] != 0
}

// Text returns the scrollback, the main screen and then the alternate one if that is in use, as plain lines.
func (s *Screen) Text() []byte {
	drawn := s.appendMain(nil, s.main.height(0))
	if s.Alternate() {
		for _, l := range s.alt.lines[:s.alt.height(0)] {
			drawn = appendCells(append(drawn, newline...), l.used())
		}
	}
	var b []byte
	new(escape.Scanner).Scan(drawn, func(t *escape.Token) {
		if t.Kind == escape.Text || t.Raw[0] == '\n' {
			b = append(b, t.Raw...)
		}
	})
	if b = bytes.Trim(b, "\n"); len(b) == 0 {
		return nil
	}
	return append(b, '\n')
}
