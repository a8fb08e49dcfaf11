package allowlist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// GitRule lets a sandbox fetch some repositories of a forge, and says what it may push to them.
type GitRule struct {
	Repo Repo       `json:"repo"`
	Push []PushTerm `json:"push,omitempty"` // none means PushDeny
}

func (r GitRule) String() string { return r.Repo.String() + " push " + r.Terms() }

// Terms returns what may be pushed, as the user wrote it.
func (r GitRule) Terms() string { return cmp.Or(join(r.Push), string(PushDeny)) }

// DeniesPush reports whether no push can pass.
func (r GitRule) DeniesPush() bool { return len(r.Push) == 0 || slices.Contains(r.Push, PushDeny) }

// Asks reports whether a person decides the pushes that no pattern takes.
func (r GitRule) Asks() bool { return !r.DeniesPush() && slices.Contains(r.Push, PushAsk) }

// Takes reports whether a pattern lets the ref with this full name be changed unasked.
func (r GitRule) Takes(ref string) bool {
	return !r.DeniesPush() && slices.ContainsFunc(r.Push, func(t PushTerm) bool {
		pattern := string(t)
		if !strings.HasPrefix(pattern, "refs/") {
			pattern = "refs/heads/" + pattern
		}
		return t != PushAsk && match(pattern, ref)
	})
}

// PushTerm is a keyword, or a pattern for branches. One that starts with refs/ is for full names.
type PushTerm string

// The keywords.
const (
	PushDeny PushTerm = "deny"
	PushAsk  PushTerm = "ask"
)

// ParsePushTerm checks a term. Its errors end with a hint.
func ParsePushTerm(s string) (PushTerm, error) {
	if s == "" || len(s) > maxGlob || !doublestar.ValidatePattern(s) || strings.ContainsAny(s, " \t\r\n~^:\\") ||
		s[0] == '!' || slices.Contains(strings.Split(s, "/"), "") {
		return "", fmt.Errorf(`%s is not a pattern for branches; write deny, ask, or a list like ["agent/**", "refs/tags/v*"]`, quote(s))
	}
	return PushTerm(s), nil
}

func (t PushTerm) String() string { return string(t) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *PushTerm) UnmarshalText(text []byte) (err error) {
	*t, err = ParsePushTerm(string(text))
	return err
}

// Repo names a repository, or with * and ** in its path many.
type Repo struct {
	Host Host
	Port uint16
	Path string // starts with a slash, and has no .git
}

// ParseRepo reads HOST[:PORT]/PATH, which may start with https:// and end with .git. Its
// errors end with a hint, and never repeat s, which may be a URL with a password.
func ParseRepo(s string) (Repo, error) {
	const example = `write it like "github.com/acme/app" or "github.com/acme/*"`
	authority, path, _ := strings.Cut(strings.TrimPrefix(s, "https://"), "/")
	path = "/" + strings.TrimSuffix(strings.TrimSuffix(path, "/"), ".git")
	host, err := ParseRule(authority)
	if err != nil || host.Wildcard || host.LastPort != 0 || host.Host == HostGateway {
		return Repo{}, errors.New("a repository starts with the name of one host, and has no user; " + example)
	}
	if _, err := ParseGlob(path); err != nil || strings.ContainsAny(path, "%[]{}") ||
		strings.HasSuffix(path, "/") || strings.HasSuffix(path, ".git") {
		return Repo{}, errors.New("a repository needs a plain path after its host, in which * and ** are the only patterns; " + example)
	}
	return Repo{host.Host, cmp.Or(host.Port, 443), path}, nil
}

// Rule returns the host and port.
func (r Repo) Rule() Rule { return Rule{Host: r.Host, Port: r.Port} }

func (r Repo) String() string { return strings.TrimSuffix(r.Rule().String(), ":443") + r.Path }

// MarshalText implements encoding.TextMarshaler.
func (r Repo) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Repo) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRepo(string(text))
	return err
}

var (
	plainName = regexp.MustCompile(`^(/[\w.~+-]+)+$`)
	// A forge may take a name with one of these for another repository, a part of one, or its API.
	aliasName = regexp.MustCompile(`(?i)\.(git|wiki|design)?(/|$)|/api/(v?\d|latest/)|/_apis/`)
)

// names reports whether r names the repository at path. A pattern takes only plain names, so
// that no spelling leads through it to a repository that has an entry of its own.
func (r Repo) names(path string) bool {
	return r.Path == path || plainName.MatchString(path) && !aliasName.MatchString(path) && match(r.Path, path)
}

// precision is greater for the entry that wins.
func (r Repo) precision() int {
	if stars := strings.Count(r.Path, "*"); stars > 0 {
		return len(r.Path) - 2*stars
	}
	return maxGlob + 1
}
