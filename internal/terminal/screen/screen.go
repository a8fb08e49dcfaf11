// Package screen is a model of a terminal: its two screens, scrollback and modes. It takes what a
// program writes, and can write what brings a real terminal to the same state.
//
// Its input is hostile. Its memory depends only on its size, and no token takes longer than a screenful.
package screen

import (
	"sallyport/internal/terminal/escape"
)

// The largest screen. A terminal that is larger is modelled in part.
const (
	maxRows = 500
	maxCols = 1000
)

// cursor is what a program can save and restore.
type cursor struct {
	x, y     int
	wrapNext bool // the last column is filled, and the next character starts a new row
	pen      style
	graphics [2]bool // whether G0 and G1 draw lines
	shifted  bool    // G1 is in use
}

// page is the main or the alternate screen.
type page struct {
	lines    []line
	saved    *cursor
	keyboard []int // the kitty protocol's stack of flags; the first was not pushed
}

// Screen is not safe for concurrent use.
type Screen struct {
	rows, cols  int
	main, alt   page
	page        *page
	history     history
	top, bottom int // the rows that scroll, bottom included
	last        rune
	// anchored means that the program knows where on the screen its rows are.
	anchored bool
	cursor
	modes
}

// New returns an empty screen. With scrollback it keeps the lines that leave the main screen.
func New(rows, cols int, scrollback bool) *Screen {
	s := &Screen{history: history{kept: scrollback}}
	s.rows, s.cols = fit(rows, cols)
	s.reset()
	return s
}

func fit(rows, cols int) (int, int) {
	if rows < 1 || cols < 1 {
		return 24, 80 // what programs assume of a terminal without a size
	}
	return min(rows, maxRows), min(max(cols, 2), maxCols)
}

func (s *Screen) reset() {
	for _, p := range []*page{&s.main, &s.alt} {
		*p = page{lines: make([]line, s.rows), keyboard: []int{0}}
	}
	s.page, s.cursor, s.modes = &s.main, cursor{}, modes{changed: map[int]bool{}, title: s.title}
	s.top, s.bottom = 0, s.rows-1
}

// Alternate reports whether the alternate screen is in use.
func (s *Screen) Alternate() bool { return s.page == &s.alt }

// Apply does what a terminal would do with t. It ignores what it does not know.
func (s *Screen) Apply(t *escape.Token) {
	switch t.Kind {
	case escape.Invalid:
		s.print('\ufffd')
	case escape.Text:
		for _, r := range string(t.Raw) {
			s.print(r)
		}
	case escape.Control:
		s.control(t.Raw[0])
	case escape.Short:
		s.short(t.Name)
	case escape.CSI:
		s.move(t)
		s.edit(t)
		s.configure(t)
	case escape.String:
		s.command(t)
	}
}

func (s *Screen) control(b byte) {
	switch b {
	case '\b':
		s.moveTo(s.x-1, s.y)
	case '\t':
		s.tab(1)
	case '\n', '\v', '\f':
		s.lineFeed()
	case '\r':
		s.moveTo(0, s.y)
	case shiftOut[0], shiftIn[0]:
		s.shifted = b == shiftOut[0]
	}
}

func (s *Screen) short(name string) {
	switch name {
	case "7":
		s.saveCursor()
	case "8":
		s.restoreCursor()
	case "D":
		s.lineFeed()
	case "E":
		s.lineFeed()
		s.x = 0
	case "M":
		if s.y == s.top {
			s.scrollDown(s.top, 1)
		}
		s.moveRows(-1)
	case "c":
		s.reset()
		s.anchored = true
	case "=", ">":
		s.keypad = name == "="
	case "(0", "(B", ")0", ")B":
		s.graphics[name[0]-'('] = name[1] == '0'
	}
}

// move handles the sequences that move the cursor.
func (s *Screen) move(t *escape.Token) {
	switch n := t.Param(0, 1); t.Name {
	case "A":
		s.moveRows(-n)
	case "B", "e":
		s.moveRows(n)
	case "C", "a":
		s.moveTo(s.x+n, s.y)
	case "D":
		s.moveTo(s.x-n, s.y)
	case "E":
		s.x = 0
		s.moveRows(n)
	case "F":
		s.x = 0
		s.moveRows(-n)
	case "G", "`":
		s.moveTo(n-1, s.y)
	case "H", "f":
		s.place(t.Param(1, 1)-1, n-1)
	case "d":
		s.place(s.x, n-1)
	case "I":
		s.tab(n)
	case "Z":
		s.moveTo(((s.x+tabWidth-1)/tabWidth-n)*tabWidth, s.y)
	case "s":
		s.saveCursor()
	case "u":
		s.restoreCursor()
	case "r":
		if bottom := min(t.Param(1, s.rows), s.rows); n < bottom {
			s.top, s.bottom = n-1, bottom-1
			s.place(0, 0)
		}
	}
}

const tabWidth = 8

func (s *Screen) tab(n int) { s.x = min((s.x/tabWidth+n)*tabWidth, s.cols-1) }

func (s *Screen) moveTo(x, y int) {
	s.x, s.y, s.wrapNext = min(max(x, 0), s.cols-1), min(max(y, 0), s.rows-1), false
}

// moveRows stops at a margin that it would cross.
func (s *Screen) moveRows(n int) {
	y := s.y + n
	if s.y >= s.top {
		y = max(y, s.top)
	}
	if s.y <= s.bottom {
		y = min(y, s.bottom)
	}
	s.moveTo(s.x, y)
}

// place moves to a row that the program has named.
func (s *Screen) place(x, y int) {
	if s.changed[modeOrigin] {
		y = min(s.top+y, s.bottom)
	}
	s.anchored = s.anchored || !s.Alternate()
	s.moveTo(x, y)
}

func (s *Screen) saveCursor() { s.page.saved = new(s.cursor) }

func (s *Screen) restoreCursor() {
	if s.cursor = (cursor{}); s.page.saved != nil {
		s.cursor = *s.page.saved
	}
	s.moveTo(s.x, s.y)
}

func (s *Screen) useAlternate(on bool) {
	switch {
	case on == s.Alternate():
	case on:
		s.saveCursor()
		s.page, s.alt.lines, s.alt.saved = &s.alt, make([]line, s.rows), nil
	default:
		s.page = &s.main
		s.restoreCursor()
	}
}
