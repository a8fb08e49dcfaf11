package job

import (
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLogKeepsTheOrderOfArrival(t *testing.T) {
	l := NewLog(5)
	for i, s := range []string{"ab", "cd", "ef"} {
		l.add(Stream(i%2), []byte(s))
	}
	chunks, dropped := l.Take()
	if want := []Chunk{{Stdout, "b"}, {Stderr, "cd"}, {Stdout, "ef"}}; !slices.Equal(chunks, want) || dropped != 1 {
		t.Errorf("got %v, %d", chunks, dropped)
	}
	if chunks, dropped := l.Take(); chunks != nil || dropped != 0 {
		t.Errorf("then got %v, %d", chunks, dropped)
	}
}

func TestLogAccountsForEveryByteAndSplitsNoCharacter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		limit := 1 + random.IntN(60)
		l := NewLog(limit)
		all := [2]string{strings.Repeat("aé€😀", random.IntN(9)), strings.Repeat("😀b€", random.IntN(9))}
		writers := [2]io.Writer{l.Writer(Stdout), l.Writer(Stderr)}
		for rest := all; rest != [2]string{}; {
			s := random.IntN(2)
			n := min(random.IntN(7), len(rest[s]))
			_, _ = writers[s].Write([]byte(rest[s][:n]))
			rest[s] = rest[s][n:]
		}
		whole, part := l.Since(Offsets{}), l.Since(Offsets{random.Int64N(99) - 5, random.Int64N(99)})
		for s := range all {
			if whole.Text[s] != all[s][whole.Dropped[s]:] || whole.Next[s] != int64(len(all[s])) ||
				!utf8.ValidString(whole.Text[s]) || !utf8.ValidString(part.Text[s]) || !strings.HasSuffix(all[s], part.Text[s]) {
				t.Fatalf("%q within %d gave %+v and %+v", all, limit, whole, part)
			}
		}
		if kept := len(whole.Text[0] + whole.Text[1]); kept > limit || kept < min(limit-3, len(all[0]+all[1])) {
			t.Fatalf("kept %d bytes of %q within %d", kept, all, limit)
		}
	}
}

func TestCloseGivesUpAnUnfinishedCharacter(t *testing.T) {
	l := NewLog(10)
	w := l.Writer(Stdout)
	_, _ = w.Write([]byte("a\xe2\x82"))
	_ = w.Close()
	if got := l.Since(Offsets{}).Text[Stdout]; got != "a\uFFFD\uFFFD" {
		t.Errorf("got %q", got)
	}
}
