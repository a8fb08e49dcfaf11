package screen

import (
	"fmt"

	"sallyport/internal/terminal/escape"
)

// colourReplies are those of a terminal with light text on black.
var colourReplies = map[string]string{
	"10;?": "10;rgb:ffff/ffff/ffff",
	"11;?": "11;rgb:0000/0000/0000",
	"12;?": "12;rgb:ffff/ffff/ffff",
}

// Reply returns what a terminal in this state would answer to t, or "" if t is not a query that it knows.
func (s *Screen) Reply(t *escape.Token) string {
	if t.Kind == escape.String && t.Name == "]" && colourReplies[string(t.Data)] != "" {
		return "\x1b]" + colourReplies[string(t.Data)] + string(t.Raw[2+len(t.Data):])
	}
	if t.Kind != escape.CSI {
		return ""
	}
	switch n := t.Param(0, 0); {
	case t.Name == "c" && n == 0:
		return "\x1b[?62;22c"
	case t.Name == ">c" && n == 0:
		return "\x1b[>1;10;0c"
	case t.Name == ">q" && n == 0:
		return "\x1bP>|Sallyport\x1b\\"
	case t.Name == "n" && n == 5:
		return "\x1b[0n"
	case t.Name == "n" && n == 6:
		return fmt.Sprintf("\x1b[%d;%dR", s.reportedRow(), s.x+1)
	case t.Name == "?n" && n == 6:
		return fmt.Sprintf("\x1b[?%d;%dR", s.reportedRow(), s.x+1)
	case t.Name == "t" && n == 18:
		return fmt.Sprintf("\x1b[8;%d;%dt", s.rows, s.cols)
	case t.Name == "?u":
		return fmt.Sprintf("\x1b[?%du", s.keyboardFlags())
	case t.Name == "?$p" && !KnowsMode(n):
		return fmt.Sprintf("\x1b[?%d;0$y", n)
	case t.Name == "?$p" && s.isOn(n):
		return fmt.Sprintf("\x1b[?%d;1$y", n)
	case t.Name == "?$p":
		return fmt.Sprintf("\x1b[?%d;2$y", n)
	}
	return ""
}
