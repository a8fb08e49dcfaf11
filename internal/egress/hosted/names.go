package hosted

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxKey   = 256  // bytes in a key that the provider interprets
	maxNames = 1024 // that a reader remembers
)

// name is a key, with what dialects.go says of it. A body repeats a few keys many thousands of
// times, so each is looked up once.
type name struct {
	key, spelled string // folded, and not
	freeUnder    []string
	hosted       string

	holdsTools, holdsTurns, isProse, isURL bool
}

func (r *reader) rawKey() ([]byte, error) {
	if r.in.PeekKind() != '"' { // ReadValue would take in a whole object, beyond the bounds, before it objects
		return nil, jsontext.ErrNonStringName
	}
	return r.in.ReadValue()
}

// name reads a key.
func (r *reader) name() (*name, error) {
	raw, err := r.rawKey()
	if n := r.names[string(raw)]; n != nil || err != nil {
		return n, err
	}
	n, err := r.dialect.parseName(raw)
	if err == nil && len(r.names) < maxNames {
		r.names[string(raw)] = n
	}
	return n, err
}

var separators = strings.NewReplacer("_", "", "-", "")

// parseName refuses a key that a server might trim, fold further or take for a field's number.
func (d *dialect) parseName(raw []byte) (*name, error) {
	if len(raw) > maxKey {
		return nil, errOddKey
	}
	unquoted, _ := jsontext.AppendUnquote(nil, raw) // what it replaces is refused below
	spelled := string(unquoted)
	key := separators.Replace(strings.ToLower(spelled))
	if key == "" || strings.ContainsFunc(spelled, func(c rune) bool { return c <= ' ' || c > '~' }) || d.proto && (key[0] < 'a' || key[0] > 'z') {
		return nil, errOddKey
	}
	return &name{
		key: key, spelled: spelled, freeUnder: d.free[key], hosted: hostedKeys[key],
		holdsTools: toolKeys[key], holdsTurns: conversationKeys[key], isProse: proseKeys[key], isURL: namesURL(key),
	}, nil
}

// namesURL reports whether a key, in lower case, says that its value is an address.
func namesURL(key string) bool {
	single := strings.TrimSuffix(key, "s")
	return strings.HasSuffix(single, "url") || strings.HasSuffix(single, "uri")
}
