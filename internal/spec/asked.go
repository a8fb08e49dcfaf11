package spec

import (
	"reflect"
	"slices"

	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/narrow"
	"sallyport/internal/secret"
)

// Asked is what requests to the API have made of a sandbox, beside Spec.Flags. It is kept so
// that a new reading of the config file undoes none of it.
type Asked struct {
	Narrowing narrow.Narrowing `json:"narrowing,omitzero"`
	// Secrets names those of Config.Secrets that came with the request.
	Secrets []string `json:"secrets,omitempty"`
	// Variables names the config file's $NAMEs whose values came with it.
	Variables []string `json:"variables,omitempty"`
	// Env has a key's variables. Only commands get them: Config.Environment also steers the
	// agent, the setup and the tool presets.
	Env map[string]string `json:"env,omitempty"`
}

// Template returns the entry of launcher.templates that s was made from, or "".
func (s *Spec) Template() string {
	for _, l := range s.Layers {
		if l.Kind == config.LayerTemplate {
			return l.Name
		}
	}
	return ""
}

// OfKey reports whether the sandbox belongs to a client key, and so not to the admin.
func (s *Spec) OfKey() bool { return s.Client != "" && s.Client != config.AdminClient }

// IsRestricted reports whether a request has set the sandbox's network or its user, so that its
// template alone may give more.
func (s *Spec) IsRestricted() bool {
	return s.Client != "" && (s.User != "" || !reflect.ValueOf(s.Flags).IsZero() || !reflect.ValueOf(s.Asked.Narrowing).IsZero())
}

// Adopt gives s a policy that was read from its file, narrowed as s is and with its own secrets.
// A secret that comes without a value keeps the one that it has.
//
// The admin's secret replaces the file's. A key's gives way for good, so that it can never
// inherit the other's value, nor keep a new policy out by making it invalid.
func (s *Spec) Adopt(p config.Policy, tools narrow.ToolRules) {
	secrets, own := slices.Clone(p.Secrets), []string(nil)
	for _, has := range s.Config.Secrets {
		if !slices.Contains(s.Asked.Secrets, has.Env) || s.OfKey() && (len(secrets) >= secret.Max || Clashes(has, p.Secrets)) {
			continue
		}
		secrets = append(slices.DeleteFunc(secrets, func(other secret.Secret) bool { return other.Env == has.Env }), has)
		own = append(own, has.Env)
	}
	values := secret.Pack(s.Config.Secrets)
	for _, name := range s.Asked.Secrets { // those that stay have brought theirs
		delete(values, name)
	}
	s.Config.Network, s.Config.Secrets, s.Asked.Secrets = s.Asked.Narrowing.Apply(p.Network, tools), values.Fill(secrets), own
}

// Clashes reports whether s shares its name or a host with one of others. At a shared host it
// would pass for a credential of the user's, and its value could spoil the scrubbing of theirs.
func Clashes(s secret.Secret, others []secret.Secret) bool {
	return slices.ContainsFunc(others, func(other secret.Secret) bool {
		return other.Env == s.Env || slices.ContainsFunc(other.Hosts, func(r allowlist.Rule) bool { return slices.ContainsFunc(s.Hosts, r.Overlaps) })
	})
}
