package screen

import "slices"

// The scrollback keeps its latest lines, within both limits.
const (
	maxHistoryLines = 2000
	maxHistoryBytes = 512 << 10
)

// history holds lines as they are drawn. One that was wrapped has no line ending, so that a
// terminal of any width wraps it afresh.
type history struct {
	kept  bool
	lines []string
	size  int
	buf   []byte
}

func (h *history) add(l line) {
	if !h.kept {
		return
	}
	if h.buf = appendCells(h.buf[:0], l.used()); !l.wrapped {
		h.buf = append(h.buf, newline...)
	}
	h.lines, h.size = append(h.lines, string(h.buf)), h.size+len(h.buf)
	for len(h.lines) > maxHistoryLines || h.size > maxHistoryBytes {
		h.size -= len(h.lines[0])
		h.lines[0], h.lines = "", h.lines[1:]
	}
}

// Resize wraps the main screen's text afresh, and cuts the alternate screen to size.
func (s *Screen) Resize(rows, cols int) {
	if rows, cols = fit(rows, cols); rows == s.rows && cols == s.cols {
		return
	}
	s.rows, s.cols, s.top, s.bottom = rows, cols, 0, rows-1
	if s.Alternate() {
		s.reflow(s.main.saved)
		s.moveTo(s.x, s.y)
	} else {
		s.reflow(&s.cursor)
	}
	s.alt.lines = append(s.alt.lines, make([]line, rows)...)[:rows]
	for y := range s.alt.lines {
		s.alt.lines[y].cut(cols)
	}
}

// reflow keeps c on the same character, and on the screen.
func (s *Screen) reflow(c *cursor) {
	var lines []line
	var joined []cell
	at, old, oldY := -1, s.main.lines[:s.main.height(c.y)], c.y
	for y, l := range old {
		if y == oldY {
			if at = len(joined) + c.x; c.wrapNext {
				at++
			}
		}
		if joined = append(joined, l.used()...); l.wrapped && y < len(old)-1 {
			continue
		}
		for last := false; !last; {
			n := min(len(joined), s.cols)
			if last = n == len(joined); !last && joined[n].r == rightHalf {
				n--
			}
			if at >= 0 && (at < n || last) {
				c.x, c.y, c.wrapNext = min(at, s.cols-1), len(lines), at == s.cols && n == s.cols
				at = -1
			}
			lines = append(lines, line{cells: slices.Clone(joined[:n]), wrapped: !last})
			joined, at = joined[n:], at-n
		}
	}
	over := min(max(len(lines)-s.rows, 0), c.y)
	for _, l := range lines[:over] {
		s.history.add(l)
	}
	c.y -= over
	s.main.lines = make([]line, s.rows)
	copy(s.main.lines, lines[over:])
}

// height returns how many rows hold all of the page's text, and row y.
func (p *page) height(y int) int {
	n := len(p.lines)
	for n > y+1 && len(p.lines[n-1].used()) == 0 {
		n--
	}
	return n
}
