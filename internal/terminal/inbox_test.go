package terminal

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestTheKeyOpensTheInboxInEveryEncoding(t *testing.T) {
	for _, key := range []string{
		"\x1d", "\x1b[93;5u", "\x1b[93;5:1u\x1b[93;5:2u\x1b[93;5:3u", "\x1b[93;5u\x1b[93;1:3u", "\x1b[93:125;69u", "\x1b[1098::93;133u", "\x1b[27;5;93~",
	} {
		for cut := range len(key) {
			atDesk(t, true, func(d *desk) {
				d.sendThen("a"+key[:cut], time.Millisecond)
				d.openInbox(key[cut:])
				d.send("j", "\x1b[A", key, "b")
				d.want(&d.inbox, "j\x1b[A")
				d.want(&d.command, "ab")
			})
		}
	}
}

func TestOtherInputReachesTheCommandUnchanged(t *testing.T) {
	for _, input := range []string{
		"é\r\x03\x1a", "\x1b", "\x1b|\x1b", "\x1bb", "\x1b[", "\x1bOP", "\x1b[93u", "\x1b[93;6u", "\x1b[93;1:3u", "\x1b[?93;5u", "\x1b[M\x1d\x1d\x1d",
		"\x1b[200~\x1d|\x1d\x1b[93;5u\x1b[2|01~", strings.Repeat("pasted ", 9) + "\x1d", "\x1b]l|\x1d\x1b[93;5u\x1b\\", "\x1b[" + strings.Repeat("1", 300) + "u",
	} {
		atDesk(t, true, func(d *desk) {
			d.send(strings.Split(input, "|")...)
			d.want(&d.command, strings.ReplaceAll(input, "|", ""))
			d.want(&d.written, "")
		})
	}
}

func TestAKeyThatLooksLikeAStringDoesNotCostTheKey(t *testing.T) {
	atDesk(t, true, func(d *desk) {
		d.sendThen("\x1bPhello", 2*silence)
		d.openInbox("\x1d")
		d.wantScreen("the inbox")
	})
}

func TestOutputIsHeldBackWhileTheInboxIsOpen(t *testing.T) {
	for _, leave := range []string{"q", "\x1d", "\x1b", "\x03"} {
		atDesk(t, true, func(d *desk) {
			d.print("\x1b[?1049h\x1b[8mbefore\x1b[")
			d.openInbox("\x1d")
			d.print("0m after")
			d.wantScreen("the inbox")
			d.send(leave)
			d.wantScreen("before after")
			d.want(&d.command, "")
		})
	}
}

func TestNoKeyCountsBeforeTheFence(t *testing.T) {
	atDesk(t, true, func(d *desk) {
		d.print("\x1b[3;4H\x1b[6n\x1b[c")
		d.send("\x1da")
		replies := d.take(&d.replies)
		last := strings.LastIndex(replies, "\x1b")
		d.send(replies[:last], "a", "a", "a", "a")
		if !strings.Contains(string(d.screen.Text()), "no answer is taken here") || d.opened > 0 {
			t.Errorf("it opened %d times, and shows %q", d.opened, d.screen.Text())
		}
		d.send(replies[last:], "d")
		d.want(&d.inbox, "d")
		d.want(&d.command, "\x1b[?62;22c\x1b[3;4R")
	})
}

func TestAFenceCannotBeReplayed(t *testing.T) {
	atDesk(t, true, func(d *desk) {
		d.send("\x1d")
		earlier := d.take(&d.replies)
		d.send(earlier, "q", "\x1d", earlier, "a")
		d.want(&d.inbox, "")
	})
}

func TestDetachingWaitsForTheFence(t *testing.T) {
	atDesk(t, true, func(d *desk) {
		d.send("\x1dx")
		select {
		case <-d.tty.Detached():
			t.Error("the fence's reports would go to the shell")
		default:
		}
		d.send(d.take(&d.replies))
		<-d.tty.Detached()
	})
}

func TestACommandThatDoesNotReadCannotBlockTheKey(t *testing.T) {
	atDesk(t, true, func(d *desk) {
		d.deaf.Store(true)
		for range 2 * maxUnread {
			d.sendThen("\x1b[0n", 0)
		}
		d.openInbox("\x1d")
		d.wantScreen("the inbox")
	})
}

func TestACommandThatHoldsUpAPasteDoesNotEndIt(t *testing.T) {
	atDesk(t, true, func(d *desk) {
		d.deaf.Store(true)
		d.sendThen(pasteStart, 0)
		for range 2 * maxUnread {
			d.sendThen("\x1d", 0)
		}
		d.want(&d.written, "")
	})
}

var hostileOutput = strings.Split("a|y\r\n|\x1d|\x05|\x9b|\xc2\x9b21t|\xe4|^|^[|^]|^P|^\\|\a|\x18|^Z|^[c|^[>c|^[>q|^[5n|^[6n|^[?6n|^[#;#H^[6n|^[93;5u|^[>93u|^[?u|^[21t|"+
	"^]2;\x1da\a|^]52;c;?\a|^]052;c;?^\\|^]11;?\a|^]10;?^\\|^P$q\x1da^\\|^P+q61^\\|^_Gi=1,a=q;^\\|^Ptmux;^^[21t^\\|^[?#$p|^[18t|^[?1000;1004;1005h|"+
	"^[8m|^(0|\x0e|^)0|^[#;#r|^[?6h|^[?7l|^[?1049h|^[?47l|^[?2026h|^[5i|^[?2l|^c", "|")

// reports are what a terminal may send at any time: late replies, and news of the mouse and the focus.
var reports = []string{"\x1b]11;rgb:aaaa/dddd/1234\x1b\\", "\x1b]lyyy\a", "\x1bP1$ra\x1b\\", "\x1b[I", "\x1b[O", "\x1b[<0;1;1M", "\x1b[Maaa", "\x1b[?1;2$y", "\x1b[0n"}

// The user presses the key, and later d. Whatever the sandbox prints, and however the replies are cut up
// and delayed, the inbox opens at that key, can be read, and gets that d and nothing else.
func TestNothingFromTheSandboxOpensTheInboxOrAnswers(t *testing.T) {
	for seed := range uint64(300) {
		atDesk(t, true, func(d *desk) {
			r := rand.New(rand.NewPCG(seed, 0))
			attack := func() {
				var output string
				for range r.IntN(40) {
					next := strings.ReplaceAll(hostileOutput[r.IntN(len(hostileOutput))], "^", "\x1b")
					output += strings.ReplaceAll(next, "#", fmt.Sprint(r.IntN(9)))
				}
				d.print(output)
			}
			deliver := func(input string) {
				for input != "" {
					n, pause := min(1+r.IntN(12), len(input)), time.Duration(r.IntN(3))*30*time.Millisecond
					if input[n-1] == '\x1b' && d.opened > 0 {
						pause = 0 // or it is the Esc key, which returns to the command
					}
					d.sendThen(input[:n], pause)
					input = input[n:]
				}
			}
			attack()
			deliver(d.take(&d.replies) + reports[r.IntN(len(reports))])
			if d.tty.covered {
				t.Fatalf("seed %d: the sandbox opened the inbox", seed)
			}
			attack()
			deliver("\x1d")
			attack()
			deliver("a" + d.take(&d.replies))
			for range 4 {
				deliver(reports[r.IntN(len(reports))])
			}
			deliver("d")
			if d.opened != 1 || d.inbox != "d" || !strings.HasSuffix(string(d.screen.Text()), "the inbox\n") || strings.Contains(d.command, "\x1d") {
				t.Fatalf("seed %d: opened %d times, with the keys %q and the screen %q; the command got %q", seed, d.opened, d.inbox, d.screen.Text(), d.command)
			}
		})
	}
}

func TestParseKey(t *testing.T) {
	for name, want := range map[string]Key{"": ']', "Ctrl-Q": 'q', `ctrl-\`: '\\', "ctrl-c": 0, "ctrl-": 0, "q": 0, "ctrl-ab": 0} {
		if got, err := ParseKey(name); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gave %v, %v", name, got, err)
		}
	}
}
