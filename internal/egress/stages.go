package egress

import (
	"net/http"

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
			p.prepareGit,           // has a refusal put in the words of git
			web.Judge,              // applies the policy and the request rules, and holds for a person
			p.checkGit,             // reads a push to its end, judges its refs, and holds it for a person
			p.checkHosted,          // reads a request to a model's API, and holds it if the provider would fetch
			p.insertSecrets,        // refuses foreign credentials, and swaps placeholders for values
			web.Disambiguate,       // leaves an inspected host only one way to read the request
		},
		Response: []web.ResponseStage{
			scrubSecrets,   // swaps values for placeholders
			followGit,      // asks git for a pack that can be read, and keeps a yes that met a 401
			web.DropAltSvc, // keeps an inspected host's clients on this path
		},
	}
}

func (p *Proxy) flagMisplacedSecrets(x *web.Exchange, _ *http.Request) error {
	return warn(x, p.vault.Load().Warning(asSent(x)))
}

func warn(x *web.Exchange, warning string) error {
	if warning == "" {
		return nil
	}
	return x.Flow.UpdateFacts(func(f *gate.Facts) { f.Warning = warning })
}

// insertSecrets comes after Judge, since the secrets may change while a request is held.
// If they change later, and would not have let the request through, its flow is cut.
func (p *Proxy) insertSecrets(x *web.Exchange, out *http.Request) error {
	request, err := p.withBody(x, out)
	if err != nil {
		return err
	}
	secrets := p.vault.Load()
	plan, err := secrets.Plan(request)
	if err != nil {
		return err
	}
	if plan != nil {
		plan.Outbound(out)
		x.Scrubber = plan
	}
	stillPermitted := func() bool {
		current := p.vault.Load()
		return current == secrets || current.Permits(request, plan)
	}
	return x.Flow.UpdateFacts(func(f *gate.Facts) { f.Require(stillPermitted) })
}

// withBody is asSent with the body, if a secret names fields of it. That takes as
// long as the client likes, so the secrets may have changed by the time it returns.
func (p *Proxy) withBody(x *web.Exchange, out *http.Request) (vault.Request, error) {
	request := asSent(x)
	if !p.vault.Load().WantsBody(request) {
		return request, nil
	}
	text, err := x.BufferBody(out, vault.MaxBody+1)
	if err != nil {
		return request, err
	}
	secrets := p.vault.Load()
	request.Body = secrets.ParseBody(request, text)
	return request, warn(x, secrets.Warning(request))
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
