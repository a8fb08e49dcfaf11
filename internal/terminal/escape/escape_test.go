package escape

import (
	"fmt"
	"strings"
	"testing"
)

// scan describes the tokens of input, read size bytes at a time. Adjacent text is joined.
func scan(input string, size int) string {
	var all []string
	s, wasText := Scanner{MaxString: 20}, false
	for p := []byte(input); len(p) > 0; p = p[min(size, len(p)):] {
		s.Scan(p[:min(size, len(p))], func(t *Token) {
			switch {
			case t.Kind == Text && wasText:
				all[len(all)-1] += string(t.Raw)
			case t.Kind == Text:
				all = append(all, string(t.Raw))
			case t.Kind == CSI:
				all = append(all, fmt.Sprint("CSI", t.Name, t.Params))
			case t.Kind == Short, t.Kind == String:
				all = append(all, "ESC"+t.Name+string(t.Data))
			default:
				all = append(all, fmt.Sprintf("%x", t.Raw))
			}
			wasText = t.Kind == Text
		})
	}
	return strings.Join(all, " ")
}

func TestTokensAreWholeHoweverTheyArrive(t *testing.T) {
	for input, want := range map[string]string{
		"é世😀\r\n":                                      "é世😀 0d 0a",
		"\x1b[?1;25h\x1b[m\x1b[2 q":                    "CSI?h[1 25] CSIm[0] CSI q[2]",
		"\x1b[38:2::1:2:3;1m\x1b(0":                    "CSIm[38 1] ESC(0",
		"\x1b]0;✳\aa\x1bP$qm\a\x1b\\":                  "ESC]0;✳ a ESCP$qm\a",
		"\x1b[1\n2H":                                   "0a CSIH[12]",
		"\x1b[1\x18a\x1b]0;b\x1b[c":                    "1b5b31 18 a 1b5d303b62 CSIc[0]",
		"\x1b]0;never ends":                            "",
		"\xe4\xb8":                                     "",
		"\x9b\xc2\x9b\xe4a":                            "9b c29b e4 a",
		"\x1b[1?2h\x1b[1:2H\x1b[99999b\x1b[1 !q":       "CSI[] CSI[] CSI[] CSI[]",
		"\x1b]0;" + strings.Repeat("x", 30) + "\aa":    "a",
		"\x1b[" + strings.Repeat("1", 300) + "ma":      "a",
		"\x1b[" + strings.Repeat(";", maxParams) + "m": "CSI[]",
	} {
		for _, size := range []int{1, 2, 3, 1000} {
			if got := scan(input, size); got != want {
				t.Errorf("%q by %d gave %q, want %q", input, size, got, want)
			}
		}
	}
}
