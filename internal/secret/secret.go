// Package secret describes credentials that a sandbox uses but never sees. A
// Secret may be stored and shown. A Value lives in memory, and is written out only
// as part of a ValueMap.
package secret

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"unicode"

	"sallyport/internal/allowlist"
)

const (
	// MaxValue bounds a value, in bytes.
	MaxValue = 16 << 10
	// Max bounds the secrets of one sandbox.
	Max = 64

	hidden = "xxxxx"
)

// Secret says where a value may go, and what the sandbox holds in its place.
type Secret struct {
	Env string `json:"env"` // the variable that holds the placeholder; also the secret's name
	// Hosts with no port are inspected on every port, and get the value on 443.
	Hosts []allowlist.Rule `json:"hosts"`
	// QueryParams and BodyFields name the places beside headers that get the value.
	QueryParams []string `json:"query_params,omitempty"`
	BodyFields  []string `json:"body_fields,omitempty"`
	// Exclusive refuses other credentials at those hosts.
	Exclusive bool `json:"exclusive,omitempty"`
	// ExclusiveExcept names headers, parameters and fields that only look like credentials.
	ExclusiveExcept []string `json:"exclusive_except,omitempty"`
	// Prefix is how the user wants the placeholder to start.
	Prefix      string `json:"prefix,omitempty"`
	Placeholder string `json:"placeholder,omitempty"`
	// EarlierPrefixes are those that the placeholder has had, and may still have in a program.
	EarlierPrefixes []string `json:"earlier_prefixes,omitempty"`
	Value           Value    `json:"-"`
	// File or Command, if one is set, gives the value on the launcher's machine. No sidecar is told of them.
	File    string `json:"file,omitempty"`
	Command string `json:"command,omitempty"`
}

// HasSource reports whether the value can be got again without the caller's variables.
func (s Secret) HasSource() bool { return s.File != "" || s.Command != "" }

// Hosts returns the hosts of all the secrets.
func Hosts(secrets []Secret) (hosts []allowlist.Rule) {
	for _, s := range secrets {
		hosts = append(hosts, s.Hosts...)
	}
	return hosts
}

// HostsOfEach returns the hosts of each secret.
func HostsOfEach(secrets []Secret) (hosts [][]allowlist.Rule) {
	for _, s := range secrets {
		hosts = append(hosts, s.Hosts)
	}
	return hosts
}

// GoesTo reports whether the value may be sent to t, over verified TLS.
func (s Secret) GoesTo(t allowlist.Target) bool {
	return slices.ContainsFunc(s.Hosts, func(r allowlist.Rule) bool {
		return r.Matches(t) && (r.Port != 0 || t.Port == 443)
	})
}

// Inspects reports whether t is inspected on account of s.
func (s Secret) Inspects(t allowlist.Target) bool {
	return slices.ContainsFunc(s.Hosts, func(r allowlist.Rule) bool { return r.Matches(t) })
}

// Value is a secret's real text. It shows as a mask in fmt, slog, JSON and YAML.
// The zero Value is one that is not known.
type Value struct {
	// A pointer, since fmt calls no method on a Value in an unexported field.
	text *string
}

// NewValue checks that s can stand in a header. Its errors never repeat s.
func NewValue(s string) (Value, error) {
	switch {
	case s == "":
		return Value{}, errors.New("the value is empty; set it, or remove the secret")
	case len(s) > MaxValue:
		return Value{}, fmt.Errorf("the value is longer than %d KiB, which no header can carry", MaxValue>>10)
	case strings.ContainsFunc(s, unicode.IsControl) || strings.TrimSpace(s) != s:
		return Value{}, errors.New("the value has a line break, a control character or a space at one end, which no header can carry; remove it")
	}
	return Value{&s}, nil
}

// IsZero reports whether the value is not known.
func (v Value) IsZero() bool { return v.text == nil }

// Reveal returns the real text.
func (v Value) Reveal() string {
	if v.text == nil {
		return ""
	}
	return *v.text
}

// Format implements fmt.Formatter.
func (Value) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// LogValue implements slog.LogValuer.
func (Value) LogValue() slog.Value { return slog.StringValue(hidden) }

// MarshalText implements encoding.TextMarshaler. Nothing reads the result back.
func (Value) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// ValueMap carries values from one process to another, by the secrets' names. Its
// JSON is the only encoding that holds real text, so a message with a ValueMap in it
// must be neither stored nor logged.
type ValueMap map[string]Value

// Pack returns the values that secrets hold.
func Pack(secrets []Secret) ValueMap {
	p := ValueMap{}
	for _, s := range secrets {
		if !s.Value.IsZero() {
			p[s.Env] = s.Value
		}
	}
	return p
}

// Fill returns a copy of secrets in which those that have no value take p's.
func (p ValueMap) Fill(secrets []Secret) []Secret {
	filled := slices.Clone(secrets)
	for i, s := range filled {
		if s.Value.IsZero() {
			filled[i].Value = p[s.Env]
		}
	}
	return filled
}

// LogValue implements slog.LogValuer.
func (ValueMap) LogValue() slog.Value { return slog.StringValue(hidden) }

// MarshalJSON implements json.Marshaler.
func (p ValueMap) MarshalJSON() ([]byte, error) {
	plain := map[string][]byte{} // bytes, since a value need not be UTF-8
	for name, v := range p {
		if !v.IsZero() {
			plain[name] = []byte(v.Reveal())
		}
	}
	return json.Marshal(plain)
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *ValueMap) UnmarshalJSON(data []byte) (err error) {
	var plain map[string][]byte
	if json.Unmarshal(data, &plain) != nil { // its error could quote a value
		return errors.New("secret values must be an object of base64 strings")
	}
	*p = make(ValueMap, len(plain))
	for name, text := range plain {
		if (*p)[name], err = NewValue(string(text)); err != nil {
			return fmt.Errorf("secret %.64q: %w", name, err)
		}
	}
	return nil
}
