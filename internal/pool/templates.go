package pool

import (
	"errors"
	"log/slog"
	"slices"

	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/spec"
	"sallyport/internal/template"
)

func (p *Pool) client(name string) config.Client {
	if i := slices.IndexFunc(p.Clients, func(c config.Client) bool { return c.Name == name }); i >= 0 {
		return p.Clients[i]
	}
	return config.Client{Name: name}
}

// SpecFor returns the client's default template, as that client's.
func (p *Pool) SpecFor(name string) (spec.Spec, error) {
	return p.Template.For(p.client(name), template.Choice{})
}

// CheckTemplate fails if has is a key's, and the key could no longer choose its template.
func (p *Pool) CheckTemplate(has *spec.Spec) error {
	name, given := has.Template(), p.client(has.Client).Templates
	if !has.OfKey() || has.ConfigPath != p.ConfigPath || name == "" && len(given) == 0 || slices.Contains(given, name) {
		return nil
	}
	return errkind.Conflict.Errorf("the key %s no longer has the template that this sandbox was made from; remove the sandbox, or give the template back and restart the daemon", has.Client)
}

// refresh gives the clients' stored sandboxes the policy that their templates have now. One that
// has lost its template is isolated, and loses the template's secrets, until that is back.
func (p *Pool) refresh() {
	policyFor := p.Template.Policies()
	for _, s := range p.fleet.List() {
		if !p.manages(s) {
			continue
		}
		has := &s.Stored().Spec
		policy, digest, err := policyFor(has)
		if taken := p.CheckTemplate(has); taken != nil || errors.Is(err, config.ErrNoTemplate) {
			slog.Warn("a client's sandbox has lost its template, and is isolated", "sandbox", s.ID(), "error", errors.Join(taken, err))
			policy, digest, err = config.Policy{Network: has.Config.Network}, has.ConfigDigest, nil
			policy.Network.Mode, policy.Network.HostPorts = allowlist.Isolated, nil
		}
		if err == nil {
			err = s.Refresh(policy, digest)
		}
		if err != nil {
			slog.Warn("a client's sandbox keeps its stored policy", "sandbox", s.ID(), "error", err)
		}
	}
}

// ForSetup returns the spec whose setup commands make the image of wanted. That image is cached for
// everyone, so whatever a key can choose is taken from its template instead.
func (p *Pool) ForSetup(wanted spec.Spec) (spec.Spec, error) {
	if !wanted.OfKey() {
		return wanted, nil
	} else if wanted.ConfigPath != p.ConfigPath {
		return spec.Spec{}, errkind.Conflict.Errorf("the sandbox's setup must run again, but the launcher now has another config file; remove the sandbox and create it again")
	} else if err := p.CheckTemplate(&wanted); err != nil {
		return spec.Spec{}, err
	}
	now, err := p.Template.For(p.client(wanted.Client), template.Choice{Name: wanted.Template()})
	c, from := &wanted.Config, now.Config
	c.Network, c.Secrets, c.Resources, c.Sudo = from.Network, from.Secrets, from.Resources, from.Sudo
	return wanted, err
}
