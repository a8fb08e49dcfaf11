package terminal

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Key is the key that opens the inbox: the character that is pressed with Ctrl.
type Key byte

// DefaultKey is Ctrl-].
const DefaultKey Key = ']'

// keyChoices leaves out the letters that give Ctrl-C, backspace, tab and enter.
const keyChoices = `]\abdefgklnopqrstuvwxyz`

// ParseKey reads a name such as "ctrl-q". An empty one is the DefaultKey.
func ParseKey(name string) (Key, error) {
	character, ok := strings.CutPrefix(strings.ToLower(name), "ctrl-")
	switch {
	case name == "":
		return DefaultKey, nil
	case !ok || len(character) != 1 || !strings.Contains(keyChoices, character):
		return 0, fmt.Errorf(`%q is not a key that can be used; write ctrl- and then ], \ or a letter other than c, h, i, j and m`, name)
	}
	return Key(character[0]), nil
}

func (k Key) String() string { return "Ctrl-" + strings.ToUpper(string(rune(k))) }

// control returns the byte that the key is without a keyboard protocol.
func (k Key) control() byte { return byte(k) & 0x1f }

var (
	// kittyKey has the key, the same key in a US layout, the modifiers and the kind of event.
	kittyKey = regexp.MustCompile(`^\x1b\[(\d+)(?::\d*(?::(\d+))?)?;(\d+)(?::(\d))?(?:;[\d:]*)?u$`)
	// otherKey has the modifiers and the key, under modifyOtherKeys.
	otherKey = regexp.MustCompile(`^\x1b\[27;(\d+);(\d+)~$`)
)

const (
	modifierCtrl  = 4
	modifierLocks = 64 | 128 // caps lock and num lock
)

// keyEvent is what a sequence says of the key's character.
type keyEvent struct {
	ctrl     bool // Ctrl is the only modifier
	pressed  bool // as against repeated or released
	released bool
}

// event reports whether sequence is about the key's character, with any modifiers.
func (k Key) event(sequence []byte) (e keyEvent, ok bool) {
	var code, modifiers, kind string
	if m := kittyKey.FindStringSubmatch(string(sequence)); m != nil {
		code, modifiers, kind = m[1], m[3], m[4]
		if n, _ := strconv.Atoi(code); n > unicode.MaxASCII { // a letter of another alphabet
			code = m[2]
		}
	} else if m := otherKey.FindStringSubmatch(string(sequence)); m != nil {
		code, modifiers = m[2], m[1]
	}
	held, _ := strconv.Atoi(modifiers) // what is too large is no modifier that we know
	e = keyEvent{ctrl: (held-1)&^modifierLocks == modifierCtrl, pressed: kind == "" || kind == "1", released: kind == "3"}
	return e, code == strconv.Itoa(int(k))
}
