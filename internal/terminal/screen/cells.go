package screen

import (
	"slices"
	"unicode"

	"golang.org/x/text/width"

	"sallyport/internal/terminal/escape"
)

const (
	maxMarks = 32 // bytes that may follow a cell's first character
	joiner   = '\u200d'
	// rightHalf is in the cell that follows a wide character.
	rightHalf rune = -1
)

// lineDrawing is what the characters from _ to ~ mean in DEC's special graphics.
var lineDrawing = []rune(" ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")

// cell is blank when it is zero.
type cell struct {
	r     rune
	style style
	marks string // combining marks and joined characters
}

// line leaves out blank cells at its end.
type line struct {
	cells   []cell
	wrapped bool // its text goes on in the next
}

func (l *line) extend(n int) {
	if more := n - len(l.cells); more > 0 {
		l.cells = append(l.cells, make([]cell, more)...)
	}
}

// split blanks a wide character whose halves lie on both sides of the left edge of column x.
func (l *line) split(x int) {
	if x > 0 && x < len(l.cells) && l.cells[x].r == rightHalf {
		l.cells[x-1], l.cells[x] = cell{}, cell{}
	}
}

func (l *line) cut(n int) {
	l.split(n)
	l.cells = l.cells[:min(n, len(l.cells))]
}

// used returns the cells up to the last that shows anything.
func (l *line) used() []cell {
	n := len(l.cells)
	for n > 0 && l.cells[n-1] == (cell{}) {
		n--
	}
	return l.cells[:n]
}

func columns(r rune) int {
	switch {
	case r < 0x300:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

func (s *Screen) print(r rune) {
	if graphics := s.graphics[0] && !s.shifted || s.graphics[1] && s.shifted; graphics && r >= '_' && r <= '~' {
		r = lineDrawing[r-'_']
	}
	n, joined := columns(r), s.last == joiner && unicode.Is(unicode.So, r)
	if s.last = r; n == 0 || joined {
		s.addMark(r)
		return
	}
	if s.wrapNext || s.x+n > s.cols {
		if s.changed[modeWrap] {
			s.x = s.cols - n
		} else {
			s.page.lines[s.y].wrapped = true
			s.lineFeed()
			s.x = 0
		}
	}
	if s.insert {
		s.insertCells(n)
	}
	l := &s.page.lines[s.y]
	l.extend(s.x + n)
	l.split(s.x)
	l.split(s.x + n)
	if l.cells[s.x] = (cell{r: r, style: s.pen}); n == 2 {
		l.cells[s.x+1] = cell{r: rightHalf}
	}
	s.x, s.wrapNext = min(s.x+n, s.cols-1), s.x+n == s.cols
}

func (s *Screen) addMark(r rune) {
	cells, x := s.page.lines[s.y].cells, s.x-1
	if s.wrapNext {
		x++
	}
	if x < 0 || x >= len(cells) {
		return
	}
	if cells[x].r == rightHalf {
		x--
	}
	if len(cells[x].marks) < maxMarks {
		cells[x].marks += string(r)
	}
}

// edit handles the sequences that erase, insert, delete and scroll.
func (s *Screen) edit(t *escape.Token) {
	inMargins := s.y >= s.top && s.y <= s.bottom
	switch n := t.Param(0, 1); t.Name {
	case "J", "?J":
		s.eraseScreen(t.Param(0, 0))
	case "K", "?K":
		s.eraseLine(t.Param(0, 0))
	case "X":
		s.erase(s.y, s.x, min(s.x+n, s.cols))
	case "@":
		s.insertCells(n)
	case "P":
		s.deleteCells(n)
	case "L":
		if inMargins {
			s.scrollDown(s.y, n)
		}
	case "M":
		if inMargins {
			s.scrollUp(s.y, n, false)
		}
	case "S":
		s.scrollUp(s.top, n, true)
	case "T":
		s.scrollDown(s.top, n)
	case "b":
		for i := 0; i < min(n, s.cols) && s.last != 0; i++ {
			s.print(s.last)
		}
	}
}

// erase leaves the pen's background in the cells from from up to to.
func (s *Screen) erase(y, from, to int) {
	l := &s.page.lines[y]
	l.wrapped = l.wrapped && to < s.cols
	if s.pen.bg == 0 && to >= len(l.cells) {
		l.cut(from)
		return
	}
	l.extend(to)
	l.split(from)
	l.split(to)
	for x := from; x < to; x++ {
		l.cells[x] = cell{style: style{bg: s.pen.bg}}
	}
}

func (s *Screen) eraseRows(from, to int) {
	for y := from; y < to; y++ {
		s.erase(y, 0, s.cols)
	}
}

func (s *Screen) eraseLine(part int) {
	switch {
	case part == 0 && !s.wrapNext:
		s.erase(s.y, s.x, s.cols)
	case part == 1:
		s.erase(s.y, 0, s.x+1)
	case part == 2:
		s.erase(s.y, 0, s.cols)
	}
}

func (s *Screen) eraseScreen(part int) {
	switch part {
	case 0:
		s.eraseLine(part)
		s.eraseRows(s.y+1, s.rows)
	case 1:
		s.eraseRows(0, s.y)
		s.eraseLine(part)
	case 2:
		s.eraseRows(0, s.rows)
	case 3:
		s.history = history{kept: s.history.kept}
	}
}

func (s *Screen) insertCells(n int) {
	l, n := &s.page.lines[s.y], min(n, s.cols-s.x)
	l.extend(s.x)
	l.split(s.x)
	l.cells = slices.Insert(l.cells, s.x, make([]cell, n)...)
	l.cut(s.cols)
	s.erase(s.y, s.x, s.x+n)
}

func (s *Screen) deleteCells(n int) {
	l, n := &s.page.lines[s.y], min(n, s.cols-s.x)
	l.extend(s.x + n)
	l.split(s.x)
	l.split(s.x + n)
	l.cells = slices.Delete(l.cells, s.x, s.x+n)
	s.erase(s.y, s.cols-n, s.cols)
}

func (s *Screen) lineFeed() {
	if s.y == s.bottom {
		s.scrollUp(s.top, 1, true)
	}
	s.moveRows(1)
}

// scrollUp moves up the rows from top to the bottom margin. With keep, those that leave the
// top of the main screen join the scrollback.
func (s *Screen) scrollUp(top, n int, keep bool) {
	lines := s.page.lines[top : s.bottom+1]
	for range min(n, len(lines)) {
		first := lines[0]
		if keep && top == 0 && !s.Alternate() {
			s.history.add(first)
		}
		copy(lines, lines[1:])
		lines[len(lines)-1] = first
		s.erase(s.bottom, 0, s.cols)
	}
}

func (s *Screen) scrollDown(top, n int) {
	lines := s.page.lines[top : s.bottom+1]
	for range min(n, len(lines)) {
		last := lines[len(lines)-1]
		copy(lines[1:], lines)
		lines[0] = last
		s.erase(top, 0, s.cols)
	}
}
