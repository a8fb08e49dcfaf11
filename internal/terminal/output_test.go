package terminal

import (
	"encoding/base64"
	"io"
	"strings"
	"testing"
)

func TestWhatReachesTheTerminal(t *testing.T) {
	for want, outputs := range map[verdict][]string{
		safe: {
			"é\r\n\a", "\x1b[38;2;1;2;3m", "\x1b[>4;2m", "\x1b[>7u", "\x1b[?1003h", "\x1b[6n", "\x1b[?2026$p", "\x1b]11;?\x1b\\", "\x1b]4;1;?\a",
			"\x1b]8;;https://a.test/\a", "\x1b]52;c;aGk=\a", "\x1b]52;;w6kJYQ0KYg\a", "\x1b]52;c;\a", "\x1b]9;done\a", "\x1b]9;4;1;50\a", "\x1b]133;D;0\a",
		},
		harmless: {"\x1b[3g", "\x1b[?69l", "\x1b[?69$p", "\x00"},
		refused:  {"\x05", "\x1b[21t", "\x1b[20t", "\x1b]52;c;?\a", "\x1b]052;;?\x1b\\", "\x1b]52;c;?\x1b[21t", "\x1b]5522;type=read\a", "\x1bP$qm\x1b\\", "\x1bP+q61\x1b\\", "\x1b]7;file:///\a"},
		unknown: {
			"\x1b[5i", "\x1b[?2l", "\x1b[?1005h", "\x1b[8;1;1t", "\x1b[12l", "\x1b G", "\x1b%@", "\x1bP0;1|17/1d\x1b\\", "\x1bPq#0~\x1b\\", "\x1b_Ga=q\x1b\\",
			"\x1b]10;black\a", "\x1b]4;3;black\a", "\x1b]50;?\a", "\x1b]9;7;calc\a", "\x1b]1337;File=:\a", "\x1b]8;;\xc2\x9c\a", "\x1b]9;a\x05\a",
		},
	} {
		for _, output := range outputs {
			for _, session := range []bool{true, false} {
				atDesk(t, session, func(d *desk) {
					d.print(output)
					got := d.take(&d.written)
					if passes := want == safe || !session && want != refused; passes && got != output || !passes && got != "" {
						t.Errorf("in a session %v, %q became %q", session, output, got)
					}
					d.take(&d.replies)
					d.prompt("a")
					if d.openInbox("\x1d"); (d.opened == 1) != (session || want != unknown) {
						t.Errorf("in a session %v, the inbox opened %d times after %q", session, d.opened, output)
					}
				})
			}
		}
	}
}

func TestBytesThatAreNotTextPassOnlyOutsideASession(t *testing.T) {
	for session, want := range map[bool]string{true: "\ufffd21t\ufffd", false: "\x9b21t\xc2\x9d"} {
		atDesk(t, session, func(d *desk) {
			d.print("\x9b21t\xc2\x9d")
			d.want(&d.written, want)
		})
	}
}

func TestTheBellAndTitleLandBetweenSequences(t *testing.T) {
	const output = "世\x1b[31m\x1b]8;;https://a.test/\x1b\\"
	const alert = "\a" + saveTitle + "\x1b]2;1 waiting, Ctrl-] to answer: a.test:443\a"
	for cut := range len(output) {
		atDesk(t, true, func(d *desk) {
			d.print(output[:cut])
			d.prompt("a")
			d.print(output[cut:])
			before, after, found := strings.Cut(d.written, alert)
			if !found || before+after != output || before != "" && before != "世" && before != "世\x1b[31m" {
				t.Errorf("got %q", d.written)
			}
		})
	}
}

func TestTheTitleShowsAPromptAndThenGoesBack(t *testing.T) {
	atDesk(t, true, func(d *desk) {
		wantTitle := func(want string) {
			t.Helper()
			if got := d.screen.Title(); got != want {
				t.Errorf("the title is %q, want %q", got, want)
			}
		}
		d.display("\x1b]2;mine\a")
		d.print("\x1b]0;first\a")
		wantTitle("first")
		d.prompt("a")
		d.prompt("b\a")
		d.print("\x1b]0;second\a\x1b[23t")
		wantTitle(`2 waiting, Ctrl-] to answer: b\a.test:443`)
		d.answer("a")
		d.answer("b\a")
		wantTitle("second")
		d.close()
		wantTitle("mine")
	})
}

func TestOutsideASessionTheKeyIsTakenOnlyForAPrompt(t *testing.T) {
	atDesk(t, false, func(d *desk) {
		d.send("\x1d")
		d.want(&d.command, "\x1d")
		d.prompt("a")
		d.openInbox("\x1d")
		d.send(DetachKey)
		d.answer("a")
		d.send("q", "\x1b[93;5u")
		d.want(&d.inbox, DetachKey)
		d.want(&d.command, "\x1b[93;5u")
	})
}

func TestNoNoticeIsWrittenOverAProgramThatDraws(t *testing.T) {
	for begin, end := range map[string]string{
		"\x1b[?1049h\x1b[H": "\x1b[?1049l", "\x1b[?25l": "\x1b[?25h", "\x1b[>1u": "\x1b[<u",
		"\x1b[?2004h> \r\n\x1b[1A": "\x1b[?2004l", "box\r\n\x1b[1A": strings.Repeat("\n", 24),
	} {
		atDesk(t, false, func(d *desk) {
			d.print("\x1b[?2004h$ ")
			_, _ = io.WriteString(d.tty.Notices(), "at a shell")
			d.want(&d.said, "at a shell")
			for _, finish := range []func(){func() { d.print(end) }, d.close} {
				d.print(begin)
				_, _ = io.WriteString(d.tty.Notices(), "later")
				d.print("more")
				d.want(&d.said, "")
				finish()
				d.want(&d.said, "later")
			}
		})
	}
}

func TestClosingPutsTheTerminalInOrder(t *testing.T) {
	for _, inInbox := range []bool{false, true} {
		atDesk(t, true, func(d *desk) {
			d.print("one\r\ntwo\x1b[A\x1b[>1u\x1b[?1049h\x1b[>7u\x1b[?25l\x1b[?1003;1004h\x1b[2;5r\x1b(0\x1b]8;;https://a.test/\a\x1b]0;never ends")
			if inInbox {
				d.openInbox("\x1d")
			}
			d.close()
			d.display("prompt")
			if d.wantScreen("one\ntwo\nprompt"); len(d.screen.Undo()) > 0 {
				t.Errorf("it still takes %q", d.screen.Undo())
			}
		})
	}
}

// Not every terminal marks a paste, or takes the mark of its end out of it.
func TestTheClipboardTakesNoKeysFromTheSandbox(t *testing.T) {
	copies := []string{"YQ==HQ==", "YR0=x"}
	for _, keys := range []string{"\x1d", "a" + pasteEnd + "y", "\x1b[93;5u", "\x11", "\u009b201~", "\x9b"} {
		copies = append(copies, base64.StdEncoding.EncodeToString([]byte(keys)))
	}
	for _, session := range []bool{true, false} {
		atDesk(t, session, func(d *desk) {
			for _, encoded := range copies {
				d.print("\x1b]52;c;" + encoded + "\a")
				d.want(&d.written, "")
			}
		})
	}
}

func TestBrokenSequencesPassUnchangedOnlyOutsideASession(t *testing.T) {
	for output, inSession := range map[string]string{
		"\x1bPtmux;\x1b\x1b_Ga=q\x1b\x1b\\\x1b\\":      "",
		"\x1bPtmux;\x1b\x1b]52;c;aGk=\a\x1b\\":         "\x1b]52;c;aGk=\a",
		"\x1b\x1b[1\x18a\x1b]0;b\x1ac\x1bé\x1b^d\x1b7": "acé\x1b7",
	} {
		for session, want := range map[bool]string{true: inSession, false: output} {
			for cut := range len(output) {
				atDesk(t, session, func(d *desk) {
					d.print(output[:cut])
					d.print(output[cut:])
					if d.want(&d.written, want); d.tty.tainted == session {
						t.Errorf("in a session %v, %q leaves tainted %v", session, output, d.tty.tainted)
					}
				})
			}
		}
	}
}
