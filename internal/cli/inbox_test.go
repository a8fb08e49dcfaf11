package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/api"
)

func promptEvent(kind, id, host string) (e api.Event) {
	err := e.UnmarshalJSON(fmt.Appendf(nil, `{"type":%q,"id":%q,"sandbox_id":"box","host":%q,"port":443,"protocol":"\u001b[2J",
		"advice":{"wildcard":"*.example.org"}}`, kind, id, host))
	if err != nil {
		panic(err)
	}
	return e
}

func TestKeyNeverLandsOnAPromptThatJustTookTheSelection(t *testing.T) {
	var in inbox
	start := time.Now()
	in.apply(promptEvent("prompt", "a", "a.example.org"), start)
	in.apply(promptEvent("prompt", "b", "b.example.org"), start.Add(time.Second))
	if in.selected != "a" {
		t.Fatalf("a new prompt took the selection: %q", in.selected)
	}
	in.press("w", start.Add(time.Second))
	closed := start.Add(2 * time.Second)
	in.apply(promptEvent("prompt_closed", "a", "a.example.org"), closed)
	if answer := in.press("y", closed.Add(settleTime/2)); answer != nil {
		t.Errorf("a key meant for a answered b: %+v", answer)
	}
	if answer := in.press("y", closed.Add(settleTime)); in.selected != "b" || answer == nil || !*answer.Allow || answer.Rule != "" {
		t.Errorf("want b allowed by itself, got %q and %+v", in.selected, answer)
	}
}

func TestInboxKeys(t *testing.T) {
	for keys, want := range map[string]string{
		"o": "true once ", "t": "true temporary ", "s": "true sandbox ", "a": "true always ", "n": "false sandbox ",
		"d a": "false always ", "d d s": "true sandbox ", "w y": "true sandbox *.example.org", "yes": "",
	} {
		var in inbox
		in.apply(promptEvent("prompt", "a", "a.example.org"), time.Time{})
		got := ""
		for key := range strings.FieldsSeq(keys) {
			if a := in.press(key, time.Now()); a != nil {
				got = fmt.Sprint(*a.Allow, " ", a.Scope, " ", a.Rule)
			}
		}
		if got != want {
			t.Errorf("keys %q gave %q, want %q", keys, got, want)
		}
	}
}

func TestInboxShowsTheEndOfALongNameAndNoEscape(t *testing.T) {
	var in inbox
	in.apply(promptEvent("prompt", "a", "good.example.org."+strings.Repeat("x", 60)+".evil.test"), time.Now())
	screen := in.render(60, 24)
	if !strings.Contains(screen, ".evil.test:443") || strings.Contains(screen, "\x1b[2J") {
		t.Errorf("got %q", screen)
	}
}

func TestInboxFitsTheTerminalAndKeepsTheQuestion(t *testing.T) {
	in := inbox{status: "something was allowed by somebody, which takes a good many words to say"}
	for i := range 40 {
		in.apply(promptEvent("prompt", fmt.Sprint(i), fmt.Sprintf("host%d.example.org", i)), time.Time{})
	}
	in.choose(30)
	styles := regexp.MustCompile(`\x1b\[\d*[A-Za-z]`)
	for width := 30; width < 120; width += 7 {
		for height := 3; height < 50; height += 3 {
			screen := styles.ReplaceAllString(in.render(width, height), "")
			lines := strings.Split(screen, "\r\n")
			tooWide := slices.ContainsFunc(lines, func(line string) bool { return len(line) > width })
			if tooWide || len(lines) > height || !strings.Contains(strings.Join(strings.Fields(screen), " "), "box wants host30.example.org:443") {
				t.Fatalf("at %d by %d:\n%s", width, height, screen)
			}
		}
	}
}

func TestRefusalSummaryIsBounded(t *testing.T) {
	var s refusals
	for i := range 1000 {
		s.add(api.Record{Kind: api.RecordLookup, Verdict: api.VerdictDeny, Host: fmt.Sprintf("h%d.test", i%500)})
	}
	s.add(api.Record{Kind: api.RecordPrompt, Verdict: api.VerdictDeny, Host: "h0.test"})
	if s.total != 1000 || len(s.lines) != maxSummaryLines || s.lines[0].count != 2 {
		t.Errorf("got %d refusals in %d lines, the first of %d", s.total, len(s.lines), s.lines[0].count)
	}
}

func TestParsePort(t *testing.T) {
	for in, want := range map[string]string{
		"3000": "{3000 3000}", "8000:3000": "{8000 3000}", "0:80": "{0 80}", "127.0.0.1:8000:80": "{8000 80}",
		"0": "", "70000": "", "0.0.0.0:80:80": "", "80/udp": "",
	} {
		p, err := parsePort(in)
		if got := fmt.Sprint(p); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("parsePort(%q) = %s, %v; want %q", in, got, err, want)
		}
	}
}
