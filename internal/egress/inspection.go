package egress

import (
	"crypto/tls"
	"reflect"

	"sallyport/internal/allowlist"
	"sallyport/internal/ca"
	"sallyport/internal/egress/gate"
	"sallyport/internal/secret"
)

// Inspection is what the proxy needs, beside request rules, to read TLS.
type Inspection struct {
	// Secrets each have a placeholder. One with no value keeps the value that the
	// proxy has under its name.
	Secrets []secret.Secret
	// Authorities cover the inspected hosts. TLS to one that they do not is refused.
	Authorities []ca.Authority
}

// Values returns the secrets' values, for a launcher that has lost them.
func (p *Proxy) Values() secret.Parcel { return p.vault.Load().Values() }

// issuerForLocked keeps the issuer, and so its cache, while the authorities stay the same.
func (p *Proxy) issuerForLocked(authorities []ca.Authority) (*ca.Issuer, error) {
	if reflect.DeepEqual(authorities, p.authorities) {
		return p.issuer.Load(), nil
	}
	return ca.NewIssuer(authorities)
}

// leaf returns the certificate with which to answer for t. Its error is a *gate.Refusal.
func (p *Proxy) leaf(t allowlist.Target) (*tls.Certificate, error) {
	leaf, err := p.issuer.Load().Leaf(t.Host)
	if err != nil {
		return nil, gate.Forbid(t, allowlist.ReasonUninspectable, err.Error(), "create the sandbox again")
	}
	return leaf, nil
}
