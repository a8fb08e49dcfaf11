package job

import (
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLogKeepsTheOrderOfArrival(t *testing.T) {
	l := NewLog(3)
	for i, s := range []string{"ab", "cd", "ef"} {
		l.add(Stream(i%2), []byte(s))
	}
	want := []Chunk{{Stdout, 1, []byte("b")}, {Stderr, 0, []byte("cd")}, {Stdout, 2, []byte("ef")}}
	if got := l.Read(Offsets{}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
	l.Take(Offsets{4, 2})
	if got := l.Read(Offsets{4, 2}); got != nil {
		t.Errorf("then got %v", got)
	}
}

func TestLogAccountsForEveryByteAndSplitsNoCharacter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		limit := 1 + random.IntN(60)
		l := NewLog(int64(limit))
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
			if kept := len(whole.Text[s]); kept > limit || kept < min(limit-3, len(all[s])) {
				t.Fatalf("kept %d bytes of %q within %d", kept, all[s], limit)
			}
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
