package server

import (
	"errors"
	"net/http"

	"sallyport/internal/advice"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/sandbox"
)

// Prompt is a pending prompt with help for judging it.
type Prompt struct {
	sandbox.Prompt
	Advice advice.Advice `json:"advice"`
}

// PromptList is the reply to GET /v1/prompts.
type PromptList struct {
	Prompts []Prompt `json:"prompts"`
}

// Answer is a reply to a prompt.
type Answer struct {
	Allow *bool  `json:"allow"` // required
	Scope string `json:"scope,omitempty"`
	Rule  string `json:"rule,omitempty"`
}

// GrantList is the reply to GET /v1/grants.
type GrantList struct {
	Grants []approval.Grant `json:"grants"`
}

func (s *Server) advise(prompts []sandbox.Prompt) []Prompt {
	advised, allowed := make([]Prompt, len(prompts)), map[string][]allowlist.Rule{}
	for i, p := range prompts {
		if _, ok := allowed[p.SandboxID]; !ok {
			allowed[p.SandboxID] = s.Fleet.Allowed(p.SandboxID)
		}
		advised[i] = Prompt{p, advice.For(p.Host, p.Port, allowed[p.SandboxID])}
		if !p.AboutHost() {
			advised[i].Advice.Wildcard = "" // the answer cannot be widened
		}
	}
	return advised
}

func (s *Server) listPrompts(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, PromptList{s.advise(s.Fleet.Prompts())}, nil)
}

func (s *Server) answerPrompt(w http.ResponseWriter, r *http.Request) error {
	var body Answer
	if err := decode(w, r, maxBody, &body); err != nil {
		return err
	}
	return done(w, s.answer(r.PathValue("id"), body, actor(r)))
}

func (s *Server) answer(id string, body Answer, by string) error {
	if body.Allow == nil {
		return badRequest(errors.New(`an answer needs "allow": true or false`))
	}
	scope, err := approval.ParseScope(body.Scope)
	if err != nil {
		return badRequest(err)
	}
	answer := sandbox.Answer{Allow: *body.Allow, Scope: scope, By: by}
	if body.Rule != "" {
		rule, err := allowlist.ParseRule(body.Rule)
		if err != nil {
			return badRequest(err)
		}
		if answer.Rule = &rule; answer.Allow && advice.CoversPublicSuffix(rule) {
			return failf(http.StatusBadRequest, "%s covers names that anyone can register; answer for the host itself", rule)
		}
	}
	return s.Fleet.Answer(id, answer)
}

func (s *Server) listGrants(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, GrantList{s.Fleet.Grants()}, nil)
}

func (s *Server) removeGrant(w http.ResponseWriter, r *http.Request) error {
	return done(w, s.Fleet.RemoveGrant(r.PathValue("id"), actor(r)))
}
