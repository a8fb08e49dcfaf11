package approver

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/client"
)

// change sends a new version of NAME.example.org's prompt.
func (d *desk) change(name string, edit func(*api.Prompt)) {
	p := promptEvent(name).Body.(api.Prompt)
	p.Version += "'"
	edit(&p)
	d.event(api.Event{Body: p})
}

func TestWhatTheListLeavesOutMustBeReadInTheQuestion(t *testing.T) {
	for name, edit := range map[string]func(*api.Prompt){
		"a long path":         func(p *api.Prompt) { p.Method, p.Path = "DELETE", strings.Repeat("/long", 30) },
		"a long sandbox name": func(p *api.Prompt) { p.SandboxID = "box" + strings.Repeat("-", 40) },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, "one")
			d.change("two", edit)
			d.wait(time.Second)
			d.keys("ja")
			d.wantGiven()
			d.wait(settleTime)
			d.keys("a")
			d.wantGiven("two' true sandbox")
		})
	}
}

func TestADurationThatChangedMustBeRead(t *testing.T) {
	anHour := func(p *api.Prompt) { p.TemporarySeconds = 3600 }
	d := newDesk(t, "one", "two")
	d.keys("j2k")
	d.change("two", anHour)
	d.wait(time.Second)
	d.keys("ja")
	d.wantGiven()

	d = newDesk(t, "one", "two")
	d.keys("2a")
	d.change("two", anHour)
	d.wantText("names of example.org for 60m")
}

func TestKeysThatWaitedForTheDaemonAllowNothingUnseen(t *testing.T) {
	for keys, second := range map[string]string{"ja": "two!", "wa": "two", "wA": "two"} {
		d := newDesk(t, "one", second)
		typed := d.now
		d.wait(time.Minute)
		for _, key := range keys {
			typed = typed.Add(time.Second)
			if a := d.press(string(key), typed); a != nil && (!a.group || a.rows[0].wildcard) {
				t.Errorf("%s allowed %s %s", keys, a.rows[0].Version, a.rows[0].rule())
			}
			d.draw()
		}
	}
}

func TestAGroupNeedsItsScopeOnScreen(t *testing.T) {
	d := newDesk(t, "one", "two", "three")
	d.keys("4")
	d.event(closedEvent("one"))
	for d.height = 3; d.height < 12; d.height++ {
		if d.wait(time.Second); d.press("A", d.now) != nil {
			d.wantText("example.org always, for every sandbox of /p/config.yaml")
		}
		d.status = "Something was done."
	}
	d.wait(time.Second)
	d.keys("A")
	d.wantGiven("two true always", "three true always")
}

func TestAKeyThatIsHeldDownAllowsOnce(t *testing.T) {
	d := newDesk(t, "one", "two", "three!")
	for range 100 {
		d.keys("y")
		d.wait(30 * time.Millisecond)
	}
	d.wantGiven("one true sandbox")
}

func TestADenialIsConfirmedAgainIfItsEffectsHaveChanged(t *testing.T) {
	var previews, answers atomic.Int32
	c := mockDaemon(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/answer") {
			answers.Add(1)
			w.WriteHeader(http.StatusNoContent)
			return
		}
		fmt.Fprintf(w, `{"effects":[{"message":"It loses %d hosts."}]}`, min(previews.Add(1), 2))
	})
	d := newDesk(t, "x")
	d.keys("w")
	for _, want := range []string{"It loses 1 hosts.", "It loses 2 hosts.", "Denied *.example.org"} {
		if answers.Load() > 0 {
			t.Fatalf("it was denied before %q", want)
		}
		d.send(t.Context(), c, d.press("d", d.now))
		d.draw()
		d.wantText(want)
		d.wait(settleTime)
	}
}

func TestAnAnswerNamesTheVersionThatWasShown(t *testing.T) {
	for _, key := range []string{"a", "A"} {
		bodies := make(chan []byte, 1)
		c := mockDaemon(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- body
			w.WriteHeader(http.StatusConflict)
		})
		d := newDesk(t, "x")
		d.keys("2")
		a := d.press(key, d.now)
		d.change("x", func(p *api.Prompt) { p.TemporarySeconds *= 2 })
		d.send(t.Context(), c, a)
		if body := string(<-bodies); !strings.Contains(body, `"version":"x"`) || !strings.Contains(body, `"scope":"temporary"`) || !d.selected.isOpen() {
			t.Errorf("%s sent %s, and then said %q", key, body, d.status)
		}
	}
}

func mockDaemon(t *testing.T, handle http.HandlerFunc) *client.Client {
	daemon := httptest.NewServer(handle)
	t.Cleanup(daemon.Close)
	c, err := client.New(daemon.URL, "token")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheQuestionSaysThatTheProgramLeft(t *testing.T) {
	d := newDesk(t, "x")
	d.change("x", func(p *api.Prompt) { p.Waiting, p.ProgramLeft = 0, true })
	d.wantText("the program gave up waiting")
}
