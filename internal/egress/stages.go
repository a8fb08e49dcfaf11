package egress

import (
	"net/http"
	"strings"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/sniff"
	"sallyport/internal/egress/vault"
	"sallyport/internal/egress/web"
)

// stages returns the life of an HTTP request, in order, whichever way it came in. Each
// stage is one of goproxy's handlers. Between the two lists the request is sent.
func (p *Proxy) stages() web.Stages {
	return web.Stages{
		Request: []web.RequestStage{
			web.BindRequestRules,   // makes the method and the path part of every verdict
			p.flagMisplacedSecrets, // marks the record if a placeholder is where no value may go
			web.Judge,              // applies the policy and the request rules, and holds for a person
			p.insertSecrets,        // refuses foreign credentials, and swaps placeholders for values
			web.Disambiguate,       // leaves an inspected host only one way to read the request
		},
		Response: []web.ResponseStage{
			scrubSecrets,   // swaps values for placeholders
			web.DropAltSvc, // keeps an inspected host's clients on this path
		},
	}
}

func (p *Proxy) flagMisplacedSecrets(x *web.Exchange, _ *http.Request) error {
	misplaced := p.vault.Load().MisplacedPlaceholders(asSent(x))
	if misplaced == nil {
		return nil
	}
	warning := "it carried the placeholder of " + strings.Join(misplaced, ", ") + " where the value may not go"
	return x.Flow.UpdateFacts(func(f *gate.Facts) { f.Warning = warning })
}

// insertSecrets comes after Judge, since the secrets may change while a request is held.
// If they change later, and would not have let the request through, its flow is cut.
func (p *Proxy) insertSecrets(x *web.Exchange, out *http.Request) error {
	secrets := p.vault.Load()
	plan, err := secrets.Plan(asSent(x))
	if err != nil {
		return err
	}
	if plan != nil {
		plan.Outbound(out.Header)
		x.Scrubber = plan
	}
	stillPermitted := func() bool {
		current := p.vault.Load()
		return current == secrets || current.Permits(asSent(x), plan)
	}
	return x.Flow.UpdateFacts(func(f *gate.Facts) { f.Condition = stillPermitted })
}

func scrubSecrets(x *web.Exchange, resp *http.Response) error {
	if x.Scrubber == nil {
		return nil
	}
	return x.Scrubber.Reply(resp)
}

// asSent describes the client's request to the vault.
func asSent(x *web.Exchange) vault.Request {
	return vault.Request{Request: x.Summary, Target: x.Target, Secure: x.Secure, Query: x.In.URL.RawQuery, Header: x.In.Header}
}

// checkRequestPort holds a request to the rule for tunnels: port 443 carries no plain
// HTTP, and port 80 no TLS.
func checkRequestPort(t allowlist.Target, secure bool) error {
	if secure {
		return sniff.CheckPort(t, sniff.TLS)
	}
	return sniff.CheckPort(t, sniff.HTTP)
}
