package modeltext

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"sallyport/api/commands"
)

func TestText(t *testing.T) {
	for want, r := range map[string]commands.Result{
		"(no output)":                           {Status: commands.Status{ExitCode: new(0)}},
		"hi\n":                                  {Status: commands.Status{ExitCode: new(0)}, Output: "hi\n"},
		"(no output)\nExit code: 1":             {Status: commands.Status{ExitCode: new(1)}},
		"hi\nStill running, with process id p1": {Status: commands.Status{ProcessID: "p1"}, Output: "hi\n"},
		"hi\nTimed out after 1.5 s, and was killed.\nExit code: 143": {Status: commands.Status{ExitCode: new(143), TimedOut: true, WallTimeMS: 1507}, Output: "hi"},
		"[9 earlier bytes of output were dropped]\nhi":               {Status: commands.Status{ExitCode: new(0)}, Output: "hi", DroppedBytes: 9},
	} {
		if got := Result(r, 20_000); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTextKeepsHeadTailAndExitCode(t *testing.T) {
	r := commands.Result{Status: commands.Status{ExitCode: new(2)}, Output: "head" + strings.Repeat("é", 50_000) + "tail"}
	got := Result(r, 100)
	if utf8.RuneCountInString(got) > 100 || !strings.HasPrefix(got, "head") || !strings.HasSuffix(got, "tail\nExit code: 2") {
		t.Errorf("got %q", got)
	}
	if got := Result(r, 1); got != "…\nExit code: 2" {
		t.Errorf("within 1: %q", got)
	}
	if got := Result(r, 0); got != r.Output+"\nExit code: 2" {
		t.Errorf("with no limit: %d bytes", len(got))
	}
}

func TestCutsFitAreMarkedAndSplitNoCharacter(t *testing.T) {
	const length = 120
	s := strings.Repeat("é€😀", length/3)
	for name, cut := range map[string]func(string, int) string{"HeadTail": HeadTail, "Head": Head} {
		for limit := range length + 2 {
			got := cut(s, limit)
			kept := strings.Count(got, "é") + strings.Count(got, "€") + strings.Count(got, "😀")
			marked := strings.Contains(got, fmt.Sprintf("[... %d ", length-kept)) || limit < 40 && strings.Contains(got, "…")
			if limit == 0 || limit >= length {
				if got != s {
					t.Errorf("%s within %d changed the text", name, limit)
				}
			} else if n := utf8.RuneCountInString(got); n > limit || n < limit-2 || !utf8.ValidString(got) || !marked {
				t.Errorf("%s within %d gave %q", name, limit, got)
			}
		}
	}
	if got := Head(strings.Repeat("0123456789", 9), 35); got != "012345\n[... 84 more characters cut]" {
		t.Errorf("got %q", got)
	}
}
