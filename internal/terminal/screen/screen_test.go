package screen

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"sallyport/internal/terminal/escape"
)

func feed[T string | []byte](s *Screen, output T) *Screen {
	(&escape.Scanner{MaxString: 1000}).Scan([]byte(output), s.Apply)
	return s
}

func (s *Screen) String() string {
	return fmt.Sprintf("%s@%d,%d", strings.ReplaceAll(string(s.Text()), "\n", "|"), s.y, s.x)
}

func TestOutputLandsWhereATerminalPutsIt(t *testing.T) {
	for output, want := range map[string]string{
		"abcdefgh":                                "abcdefgh|@1,2",
		"abcdef\r\ng":                             "abcdef|g|@1,1",
		"abcde世":                                  "abcde|世|@1,2",
		"世界\x1b[2Gx":                              " x界|@0,2",
		"e\u0301x":                                "e\u0301x|@0,2",
		"1\r\n2\r\n3\r\n4":                        "1|2|3|4|@2,1",
		"1\r\n2\r\n3\r\n4\x1b[3J":                 "2|3|4|@2,1",
		"abcd\x1b[2G\x1b[1J":                      "  cd|@0,1",
		"abcd\x1b[2G\x1b[2@":                      "a  bcd|@0,1",
		"abcd\x1b[2G\x1b[2P\x1b[4hx":              "axd|@0,2",
		"1\r\n2\r\n3\x1b[2;3r\x1b[3H\nx":          "1|3|x|@2,1",
		"1\r\n2\x1b[H\x1bMx":                      "x|1|2|@0,1",
		"ab\x1b[s\r\nc\x1b[ud\x1b[2b":             "abddd|c|@0,5",
		"\x1b(0lqk\x1b(Bq":                        "┌─┐q|@0,4",
		"\x1b[?7labcdefgh":                        "abcdeh|@0,5",
		"a\x1b[?1049h\x1b[Hb\r\n\n\n\x1b[?1049lc": "ac|@0,2",
	} {
		if got := feed(New(3, 6, true), output).String(); got != want {
			t.Errorf("%q gave %q, want %q", output, got, want)
		}
	}
}

func TestResizingWrapsAfreshAndKeepsTheCursorOnItsText(t *testing.T) {
	s := feed(New(3, 10, true), "first\r\n0123456789ab\x1b[2D")
	for _, step := range []struct {
		rows, cols int
		want       string
	}{{3, 20, "first|0123456789ab|@1,10"}, {3, 4, "first|0123456789ab|@2,2"}, {5, 12, "first|0123456789ab|@0,10"}} {
		if s.Resize(step.rows, step.cols); s.String() != step.want {
			t.Errorf("at %d by %d: %q, want %q", step.rows, step.cols, s, step.want)
		}
	}
}

var samples = strings.Split("a|hello |世|e\u0301|👩\u200d💻|\xff|\r\n|\n|\r|\b|\t|\x0e|\x0f|^7|^8|^M|^E|^=|^>|^(0|^(B|^)0|^[!p|^c|"+
	"^[#A|^[#B|^[#C|^[#D|^[#;#H|^[#G|^[#J|^[#K|^[#L|^[#M|^[#P|^[#@|^[#X|^[#S|^[#T|^[#Z|^[#b|^[#;#r|^[r|^[4h|^[4l|^[65535@|^[65535S|^[65535b|"+
	"^[m|^[#m|^[3#m|^[4#m|^[38;5;#m|^[48;2;#;#;#m|^[4:#m|^[58:2::#:#:#m|^[38m|^[>#u|^[<u|^[=#;#u|^[>4;#m|^[# q|^]2;t#\a|^]12;red\a|"+
	"^[?1049h|^[?1049l|^[?47h|^[?6h|^[?6l|^[?7l|^[?7h|^[?25l|^[?1000h|^[?1003;1006h|^[?1004h|^[?2004h|^[?2004l|^[?1h", "|")

// randomScreen has had output of every kind, at several sizes.
func randomScreen(seed uint64) (s *Screen, output string) {
	r := rand.New(rand.NewPCG(seed, 0))
	s = New(1+r.IntN(6), 1+r.IntN(12), true)
	for range r.IntN(60) {
		next := strings.ReplaceAll(samples[r.IntN(len(samples))], "^", "\x1b")
		for strings.Contains(next, "#") {
			next = strings.Replace(next, "#", fmt.Sprint(r.IntN(8)), 1)
		}
		if feed(s, next); r.IntN(30) == 0 {
			s.Resize(1+r.IntN(6), 1+r.IntN(12))
		}
		output += next
	}
	return s, output
}

// look is what a user or a program can tell of a screen.
func look(s *Screen) string {
	var rows []string
	for _, l := range s.page.lines {
		rows = append(rows, drawn(l))
	}
	return fmt.Sprintf("%q row %d column %d margins %d %d modes %q keys %v alternate %v",
		rows, s.reportedRow(), s.x, s.top, s.bottom, s.appendModes(nil, true), s.page.keyboard, s.Alternate())
}

func drawn(l line) string { return strings.TrimRight(string(appendCells(nil, l.used())), " ") }

func TestWhatIsDrawnIsWhatWasThere(t *testing.T) {
	for seed := range uint64(3000) {
		s, output := randomScreen(seed)
		other := feed(New(s.rows, s.cols, true), s.Draw())
		if look(other) != look(s) || other.title != s.title {
			t.Fatalf("seed %d, %q:\n got %s\nwant %s", seed, output, look(other), look(s))
		}
		if feed(other, LeaveAlternate); s.Alternate() && look(other) != look(feed(s, LeaveAlternate)) {
			t.Fatalf("seed %d, %q, the main screen:\n got %s\nwant %s", seed, output, look(other), look(s))
		}
	}
}

func TestCoveringGivesDefaultsAndUncoveringLosesNothing(t *testing.T) {
	for seed := range uint64(3000) {
		s, output := randomScreen(seed)
		terminal, _ := randomScreen(seed)
		feed(terminal, s.Cover())
		if got := terminal.appendModes(nil, true); len(got) > 0 || terminal.keyboardFlags() != 0 || terminal.hasMargins() || terminal.changed[modeOrigin] {
			t.Fatalf("seed %d, %q: covered, it is %s", seed, output, look(terminal))
		}
		if feed(terminal, "\x1b[1mthe inbox\r\n"); look(feed(terminal, s.Uncover())) != look(s) {
			t.Fatalf("seed %d, %q:\n got %s\nwant %s", seed, output, look(terminal), look(s))
		}
	}
}

func TestUndoLeavesNoMode(t *testing.T) {
	for seed := range uint64(3000) {
		s, output := randomScreen(seed)
		feed(s, s.Undo())
		if s.Interactive() || len(s.changed) > 0 || len(s.appendModes(nil, true)) > 0 || !reflect.DeepEqual(s.main.keyboard, []int{0}) {
			t.Fatalf("seed %d, %q left %s", seed, output, look(s))
		}
	}
}

func TestHostileOutputTakesBoundedMemory(t *testing.T) {
	s := New(65535, 65535, true)
	if s.rows != maxRows || s.cols != maxCols {
		t.Errorf("the size is %d by %d", s.rows, s.cols)
	}
	for _, l := range []string{"\r\n", strings.Repeat("\x1b[31ma\x1b[32mb", 40) + "\r\n"} {
		s = feed(New(24, 80, true), strings.Repeat(l, 2*maxHistoryLines))
		if size := len(strings.Join(s.history.lines, "")); len(s.history.lines) > maxHistoryLines || size > maxHistoryBytes || size == 0 {
			t.Errorf("the scrollback has %d bytes in %d lines", size, len(s.history.lines))
		}
	}
	s = feed(New(24, 80, true), "a"+strings.Repeat("\u0301\x1b[>1u\x1b[22t", 1000)+"\x1b]2;"+strings.Repeat("t", 900)+"\a")
	if n := len(s.Draw()); n > 600 || len(s.titles) > maxStack {
		t.Errorf("it draws %d bytes, and has saved %d titles", n, len(s.titles))
	}
}

func BenchmarkScrolling(b *testing.B) {
	output, s := []byte(strings.Repeat("\x1b[32mok\x1b[0m  "+strings.Repeat("some words ", 6)+"\r\n", 1000)), New(50, 200, true)
	b.SetBytes(int64(len(output)))
	for b.Loop() {
		feed(s, output)
	}
}
