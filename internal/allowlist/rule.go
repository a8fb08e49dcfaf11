package allowlist

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// Rule matches a name, or with Wildcard every name below it but not the name itself.
type Rule struct {
	Host     Host
	Wildcard bool
	// Port is 0 when the rule names none. That means 80 and 443 in an allow
	// rule, and every port in a deny rule.
	Port uint16
}

// ParseRule reads NAME, *.NAME, or either with :PORT. Its errors end with a hint.
func ParseRule(s string) (Rule, error) {
	text := strings.TrimSpace(s)
	if strings.Contains(text, "/") || strings.Contains(text, "@") {
		return Rule{}, notABareName(text)
	}
	if strings.ContainsAny(text, ",; \t\n") {
		return Rule{}, fmt.Errorf("%s holds a space, comma or semicolon; give each rule as an entry of its own", quote(text))
	}
	if _, err := netip.ParseAddr(text); err == nil {
		return Rule{}, addressAsRule(text)
	}
	name, port, err := splitPort(text)
	if err != nil {
		return Rule{}, err
	}
	if _, ok := parseLiteral(name); ok {
		return Rule{}, addressAsRule(text)
	}
	name = strings.TrimRight(name, ".")
	if name == "*" {
		return Rule{}, fmt.Errorf("%s would match every host; to allow everything, use mode open", quote(text))
	}
	name, wildcard := strings.CutPrefix(name, "*.")
	if strings.Contains(name, "*") {
		return Rule{}, fmt.Errorf(`%s has a wildcard that is not the whole first label; write it like "*.example.org"`, quote(text))
	}
	if rest, ok := strings.CutPrefix(name, "."); ok && !wildcard && validate(strings.ToLower(rest)) == nil {
		return Rule{}, fmt.Errorf("%s starts with a dot; for the names below it write %q", quote(text), "*"+text)
	}
	host, err := ParseHost(name)
	switch {
	case errors.Is(err, ErrNumeric):
		return Rule{}, addressAsRule(text)
	case err != nil:
		return Rule{}, err
	case host.Parent().IsZero():
		return Rule{}, fmt.Errorf(`%s has one label, and a rule needs two; write the full name, like "example.org"`, quote(text))
	}
	return Rule{Host: host, Wildcard: wildcard, Port: port}, nil
}

func addressAsRule(text string) error {
	return fmt.Errorf(`%s is an address, but rules take host names; list it under allow_addresses with a port, like "10.1.0.5:5432"`, quote(text))
}

// notABareName explains a URL or a range. Of a URL it repeats only the scheme and
// host, since any other part may hold a secret.
func notABareName(text string) error {
	_, rangeErr := netip.ParsePrefix(text)
	if _, err := ParseAddressRule(text); err == nil || rangeErr == nil {
		return addressAsRule(text)
	}
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	if u, err := url.Parse(text); err == nil && u.Host != "" {
		shown := strings.TrimPrefix(u.Scheme+"://"+u.Host, "://") + "/..."
		if rule, err := ParseRule(u.Host); err == nil {
			return fmt.Errorf("%s is a URL, but rules take host names; write %q", quote(shown), rule)
		}
		if _, err := netip.ParseAddr(u.Hostname()); err == nil {
			return addressAsRule(u.Host)
		}
	}
	return errors.New(`this looks like a URL, but rules take host names; write it like "example.org" or "example.org:8443"`)
}

// String returns the rule as ParseRule reads it.
func (r Rule) String() string {
	s := r.Host.name
	if r.Wildcard {
		s = "*." + s
	}
	if r.Port != 0 {
		s += ":" + strconv.Itoa(int(r.Port))
	}
	return s
}

// Covers reports whether the rule's name part matches h, whatever the port.
func (r Rule) Covers(h Host) bool {
	if h.IsZero() {
		return false
	}
	if r.Wildcard {
		return strings.HasSuffix(h.name, "."+r.Host.name)
	}
	return h == r.Host
}

// MarshalText implements encoding.TextMarshaler.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRule(string(text))
	return err
}
