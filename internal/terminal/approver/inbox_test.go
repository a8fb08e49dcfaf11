package approver

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/api"
)

// desk is a person at an inbox, on a clock of its own. Every answer that they give succeeds.
type desk struct {
	*testing.T
	inbox
	now           time.Time
	width, height int
	screen        string
	given         []string
}

func newDesk(t *testing.T, names ...string) *desk {
	d := &desk{T: t, now: time.Now(), width: 100, height: 24}
	d.event(api.Event{Type: api.EventReady})
	for _, name := range names {
		d.event(promptEvent(name))
	}
	d.wait(time.Second)
	return d
}

// promptEvent asks about NAME.example.org. A name that ends in ! has a warning.
func promptEvent(name string) api.Event {
	id, warned := strings.CutSuffix(name, "!")
	p := api.Prompt{
		ID: id, Version: name, SandboxID: "box", Subject: api.Subject{Host: id + ".example.org", Port: 443}, Protocol: "\x1b[2J", Waiting: 1,
		TemporarySeconds: 150, Source: "/p/config.yaml", Advice: api.Advice{Domain: "example.org", Wildcard: "*.example.org"},
	}
	if warned {
		p.Advice.Warnings = []api.Warning{{Message: "Beware."}}
	}
	return api.Event{Type: api.EventPrompt, Body: p}
}

func closedEvent(id string) api.Event {
	return api.Event{Type: api.EventPromptClosed, Body: api.ClosedPrompt{ID: id, Outcome: api.OutcomeDenied}}
}

var screenStyles = regexp.MustCompile(`\x1b\[\d*[A-Za-z]`)

func (d *desk) draw() {
	d.screen = screenStyles.ReplaceAllString(d.render(d.width, d.height, d.now), "")
}

func (d *desk) event(e api.Event) {
	d.apply(e, d.now)
	d.draw()
}

func (d *desk) wait(span time.Duration) {
	d.now = d.now.Add(span)
	d.tidyIfIdle(d.now)
	d.draw()
}

// keys presses each key, and fails if one leaves no sign on the screen.
func (d *desk) keys(keys string) {
	d.Helper()
	for _, key := range keys {
		before := d.screen
		if a := d.press(string(key), d.now); a != nil {
			for _, r := range a.rows {
				d.given = append(d.given, strings.TrimSpace(fmt.Sprint(r.Version, " ", a.allow, " ", a.scope, " ", r.rule())))
			}
			d.finish(a, make([]api.AnswerResult, len(a.rows)), d.now)
		}
		if d.draw(); d.screen == before && d.status == "" {
			d.Errorf("the key %c was dropped in silence", key)
		}
	}
}

func (d *desk) wantGiven(want ...string) {
	d.Helper()
	if !slices.Equal(d.given, want) {
		d.Errorf("the answers are %q, want %q, at:\n%s", d.given, want, d.screen)
	}
	d.given = nil
}

func (d *desk) wantText(want string) {
	d.Helper()
	if !strings.Contains(strings.Join(strings.Fields(d.screen), " "), want) {
		d.Errorf("want %q in:\n%s", want, d.screen)
	}
}

func TestInboxKeysAndTheirConfirmations(t *testing.T) {
	for keys, want := range map[string][2]string{
		"a":   {"x true sandbox", "Allowed x.example.org:443 for this sandbox."},
		"d":   {"x false sandbox", "Denied x.example.org:443 for this sandbox."},
		"1a":  {"x true once", "Allowed x.example.org:443 once."},
		"2d":  {"x false temporary", "Denied x.example.org:443 for 2m30s."},
		"4wa": {"x true always *.example.org", "Allowed *.example.org always."},
		"w1a": {"x true once", "once."},
		"1wy": {"x true once", "once."},
		"wy":  {"x true sandbox *.example.org", "for this sandbox."},
		"n":   {"x false sandbox", "for this sandbox."},
		"o":   {"x true once", "once."},
		"4s":  {"x true sandbox", "for this sandbox."},
		"da":  {"x false sandbox", "this prompt is closed"},
		"4":   {"", "always, for every sandbox of /p/config.yaml?"},
		"t":   {"", "press 2"},
		"x":   {"", "does nothing"},
	} {
		d := newDesk(t, "x", "other")
		d.keys(keys)
		if d.wantText(want[1]); strings.Join(d.given, ",") != want[0] {
			t.Errorf("%s gave %q, want %q", keys, d.given, want[0])
		}
	}
}

func TestKeyNeverLandsOnAPromptThatTookAnothersPlace(t *testing.T) {
	d := newDesk(t, "one", "two")
	d.keys("w4")
	d.event(closedEvent("one"))
	d.wait(time.Minute)
	d.keys("a")
	d.wantGiven()

	d.event(closedEvent("two"))
	d.event(promptEvent("three"))
	d.event(promptEvent("four"))
	d.keys("ad")
	d.wantText("only just been selected")
	d.wait(settleTime)
	d.keys("yy")
	d.wantGiven("three true sandbox")
	d.wait(settleTime)
	d.keys("y")
	d.wantGiven("four true sandbox")
}

func TestThePlaceIsKeptThroughTidying(t *testing.T) {
	d := newDesk(t, "skipped", "two", "three", "four", "five", "six")
	d.keys("ja")
	d.event(promptEvent("new"))
	d.wait(time.Minute)
	d.keys("jatja")
	d.wantGiven("two true sandbox", "three true sandbox", "four true sandbox")
	d.event(closedEvent("five")) // as they reach for it
	d.keys("ja")
	d.wantGiven()
}

func TestEachQuickDenialCounts(t *testing.T) {
	d := newDesk(t)
	for i := range 40 {
		d.event(promptEvent(fmt.Sprint(i)))
		d.wait(time.Duration(i) * 25 * time.Millisecond)
		d.keys("jd")
		d.wantGiven(fmt.Sprint(i, " false sandbox"))
	}
}

func TestAChangedOrWarnedPromptMustBeReadBeforeItIsAllowed(t *testing.T) {
	d := newDesk(t, "one", "two!")
	d.event(promptEvent("one!"))
	d.keys("a")
	d.wantText("only just appeared or changed")
	d.wait(settleTime)
	d.keys("aja")
	d.wantText("read the warning first")
	d.wantGiven("one! true sandbox")
}

func TestAGroupIsWhatIsOnScreenAtTheScopeShown(t *testing.T) {
	d := newDesk(t, "one", "warned!", "set", "two", strings.Repeat("long.", 20)+"x")
	elsewhere := promptEvent("elsewhere").Body.(api.Prompt)
	elsewhere.Instance = "another"
	d.event(api.Event{Body: elsewhere})
	d.wait(time.Second)
	d.event(promptEvent("new"))
	d.keys("jj4kk1")
	d.wantText("A/D allow/deny the listed names of example.org once")
	d.keys("A")
	d.wantGiven("one true once", "two true once")
	d.wantText("Allowed one.example.org:443, two.example.org:443 once. 4 left out")

	d = newDesk(t, strings.Fields("a b c d e f g h i j k l m n o p q r s t u v w x y z")...)
	shown := d.screen
	d.keys("A")
	if listed := strings.Count(shown, "1 held"); len(d.given) != listed || listed == 0 || listed == len(d.rows) {
		t.Errorf("%q were allowed at:\n%s", d.given, shown)
	}
}

func TestChoicesOutlastTheDaemon(t *testing.T) {
	d, tracker := newDesk(t), newPromptTracker()
	follow := func(events ...api.Event) {
		for _, e := range events {
			d.event(e)
			for _, closed := range tracker.follow(e) {
				d.event(api.Event{Body: closed})
			}
		}
	}
	ready := api.Event{Type: api.EventReady}
	follow(promptEvent("held"), promptEvent("answered"), promptEvent("gone"), ready)
	d.wait(time.Second)
	d.keys("1")
	follow(api.Event{Type: EventOffline})
	d.keys("a")
	d.wantText("the daemon is away")

	answered := api.ClosedPrompt{ID: "answered", Outcome: api.OutcomeAllowed, Scope: api.ScopeAlways, Rule: "*.example.org", By: "someone"}
	follow(api.Event{Body: api.AnswerList{Answers: []api.ClosedPrompt{answered}}}, api.Event{Body: api.Sandbox{ID: "box", State: api.StateReconnecting}}, ready)
	d.wantText("2 waiting; box yet to report")
	d.wantText("allowed always answered.example.org")
	d.wantText("by someone (*.example.org always)")
	follow(promptEvent("held"), api.Event{Body: api.Sandbox{ID: "box", State: api.StateRunning}})
	d.wantText("withdrawn gone.example.org")
	d.wait(repeatTime)
	d.keys("a")
	d.wantGiven("held true once")
}

func TestADenialWithEffectsNeedsASecondKeyInItsOwnTime(t *testing.T) {
	for last, want := range map[string][]string{"d": {"x false sandbox *.example.org"}, "a": nil} {
		d := newDesk(t, "x")
		d.keys("w")
		d.confirming = d.press("d", d.now)
		d.confirming.effects = slices.Repeat([]string{"box loses api.example.org."}, 50)
		d.draw()
		d.keys("d")
		d.wantText("Denying *.example.org for this sandbox changes more: ! box loses api.example.org.")
		d.wantText("And more than fits here. d deny all the same")
		d.wantGiven()
		d.wait(settleTime)
		d.keys(last)
		d.wantGiven(want...)
	}
}

func TestTypedKeysCountAndPastedOnesDoNot(t *testing.T) {
	for reads, want := range map[string]string{
		"j|a": "j a", "j1a": "j 1 a", "\x1b[Bd": "j d", "\x1b[D": "\x1b[D", "yes": "!", "sandy": "!", "jjjjk": "j j j j k", "a|\x03|a": "a",
		"\x1b[200~a\x1b[201~|d": "! d", "\x1b[200~|a|\x1b[2|01~|d": "! ! ! ! d",
		"\x1b[|A": "\x1b[ k", "\x1b|O|A|d": "\x1b \x1bO k d", "\x1b[1;|2|A": "\x1b[1; \x1b[1;2 \x1b[1;2A", "\x1b|a": "\x1b a",
	} {
		var parts []io.Reader
		for read := range strings.SplitSeq(reads, "|") {
			parts = append(parts, strings.NewReader(read))
		}
		keys := make(chan keyPress, 10)
		readKeys(io.MultiReader(parts...), keys)
		close(keys)
		var got []string
		for pressed := range keys {
			got = append(got, strings.Replace(pressed.key, pastedKey, "!", 1))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, want %q", reads, got, want)
		}
	}
}

func TestInboxShowsTheEndOfALongNameAndNoEscape(t *testing.T) {
	d := newDesk(t, "good.test."+strings.Repeat("x", 60))
	if screen := d.render(60, 24, d.now); !strings.Contains(screen, "x.example.org:443") || strings.Contains(screen, "\x1b[2J") {
		t.Errorf("got %q", screen)
	}
}

func TestInboxFitsTheTerminalAndKeepsTheQuestion(t *testing.T) {
	d := newDesk(t)
	for i := range 40 {
		d.event(promptEvent(fmt.Sprint("host", i)))
	}
	d.keys(strings.Repeat("j", 30))
	d.status = "Something was done, which takes a good many words to say."
	for d.width = 30; d.width < 120; d.width += 7 {
		for d.height = 3; d.height < 50; d.height += 3 {
			d.draw()
			lines := strings.Split(d.screen, "\r\n")
			if len(lines) > d.height || slices.ContainsFunc(lines, func(line string) bool { return len(line) > d.width }) {
				t.Fatalf("at %d by %d:\n%s", d.width, d.height, d.screen)
			}
			d.wantText("box wants host30.example.org:443")
			d.wantText("Something was done")
		}
	}
	d.width, d.height = 30, 3
	d.wait(time.Second)
	d.keys("a")
	d.wantGiven()
}
