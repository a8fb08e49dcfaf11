package sandbox

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"sallyport/internal/agentproto"
	"sallyport/internal/ca"
	"sallyport/internal/control"
	"sallyport/internal/secret"
)

// inspection is what the launcher has made for a sandbox's secrets and request rules.
// It only grows, since running programs hold on to what they were given. The values
// are in the spec, whose JSON leaves them out.
type inspection struct {
	Placeholders map[string]string `json:"placeholders,omitempty"` // by the secrets' names
	Authorities  []ca.Authority    `json:"authorities,omitempty"`
}

// provide makes the placeholders and the authority that the spec now needs.
func (d *document) provide() (err error) {
	c, placeholders := d.Spec.Config, map[string]string{}
	maps.Copy(placeholders, d.Placeholders) // copies of the document share the old map
	for _, s := range c.Secrets {
		if placeholders[s.Env] == "" {
			placeholders[s.Env] = secret.NewPlaceholder()
		}
	}
	hosts := secret.Hosts(c.Secrets)
	for _, r := range c.Network.Requests {
		hosts = append(hosts, r.Host)
	}
	d.Placeholders = placeholders
	d.Authorities, err = ca.Extend(d.Authorities, hosts)
	return err
}

// inspect adds the secrets, their values and the authorities to a snapshot.
func (d *document) inspect(s *control.PolicyUpdate) {
	s.Secrets, s.Authorities = slices.Clone(d.Spec.Config.Secrets), d.Authorities
	for i := range s.Secrets {
		s.Secrets[i].Placeholder = d.Placeholders[s.Secrets[i].Env]
	}
	s.Values = secret.Pack(s.Secrets)
}

// lostValues has a note for each secret whose value the launcher lacks.
func (d *document) lostValues() (notes []string) {
	for _, s := range d.Spec.Config.Secrets {
		if s.Value.IsZero() {
			notes = append(notes, fmt.Sprintf("the secret %s has no value, since values are kept only in memory; set its variable and run 'launcher reload %s'", s.Env, d.ID))
		}
	}
	return notes
}

// recall takes the values that a sidecar has kept while the launcher was away. They
// go to no other sandbox's sidecar, so it gains nothing by lying.
func (b *box) recall(values secret.Parcel) {
	b.fleet.update(func() { b.doc.Spec.Config.Secrets = values.Fill(b.doc.Spec.Config.Secrets) })
}

// equip gives the sandbox its certificates, and its later commands their placeholders.
// The caller holds op.
func (b *box) equip(ctx context.Context) error {
	d := &b.doc
	if len(d.Authorities) == 0 {
		return nil
	}
	t := agentproto.Trust{Certificates: string(ca.Certificates(d.Authorities))}
	for _, s := range d.Spec.Config.Secrets {
		t.Env = append(t.Env, s.Env+"="+d.Placeholders[s.Env])
	}
	return b.agent.Trust(ctx, t)
}

// equipAgain is equip after a change, which must be in force first: the agent may be
// hostile, and so gets no more time than a sidecar does.
func (b *box) equipAgain() error {
	if b.doc.Phase != phaseStarted {
		return nil // it is equipped when it starts
	}
	ctx, cancel := context.WithTimeout(b.ctx, ackTimeout)
	defer cancel()
	return b.equip(ctx)
}

// equipOnceAdopted is equipAgain for a sandbox that has no sidecar to be reached through yet.
func (b *box) equipOnceAdopted() {
	b.fleet.workers.Go(func() {
		retry(b.ctx, func() bool {
			b.op.Lock()
			defer b.op.Unlock()
			if b.ctx.Err() != nil || b.doc.Phase != phaseStarted {
				return true
			} else if !b.connected() {
				return false
			}
			if err := b.equipAgain(); err != nil {
				slog.Warn("a sandbox lacks its new certificates or placeholders", "sandbox", b.doc.ID, "error", err)
			}
			return true
		})
	})
}

// grewFrom reports whether running programs lack something that i has.
func (i inspection) grewFrom(old inspection) bool {
	return len(i.Authorities) > len(old.Authorities) || len(i.Placeholders) > len(old.Placeholders)
}
