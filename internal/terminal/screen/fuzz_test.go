package screen

import (
	"testing"

	"sallyport/internal/terminal/escape"
)

// The model runs in the sandbox's first process and in the launcher, where a panic would end the sandbox or
// leave the terminal raw. Each NUL in the output is a resize, to the size in the next two bytes.
func FuzzOutputKeepsTheModelWhole(f *testing.F) {
	for seed := range uint64(40) {
		_, before := randomScreen(seed)
		_, after := randomScreen(seed + 1)
		f.Add([]byte(before + "\x00\x02\x03" + after))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		s, scanner := New(4, 7, true), escape.Scanner{MaxString: 100}
		for i := 0; i < len(output); i++ {
			if output[i] == 0 && i+2 < len(output) {
				s.Resize(1+int(output[i+1]%8), 1+int(output[i+2]%12))
				i += 2
			} else {
				scanner.Scan(output[i:i+1], func(token *escape.Token) {
					s.Apply(token)
					s.Reply(token)
				})
			}
			checkWhole(t, s)
		}
		for _, drawn := range [][]byte{s.Draw(), s.Text(), s.Cover(), s.Uncover(), s.Undo(), s.Below()} {
			checkWhole(t, feed(New(s.rows, s.cols, false), drawn))
		}
	})
}

func checkWhole(t *testing.T, s *Screen) {
	if s.x < 0 || s.x >= s.cols || s.y < 0 || s.y >= s.rows || len(s.main.lines) != s.rows || len(s.alt.lines) != s.rows {
		t.Fatalf("at %d by %d, with %d and %d lines, the cursor is at %d,%d", s.rows, s.cols, len(s.main.lines), len(s.alt.lines), s.y, s.x)
	}
	for _, p := range []*page{&s.main, &s.alt} {
		for y, l := range p.lines {
			if len(l.cells) > s.cols || len(l.cells) > 0 && l.cells[0].r == rightHalf {
				t.Fatalf("at %d columns, row %d is %v", s.cols, y, l.cells)
			}
		}
	}
}
