package server

import (
	"errors"
	"fmt"
	"net/http"

	"sallyport/internal/advice"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
)

// Connections lists a sandbox's long connections.
type Connections struct {
	SandboxID   string          `json:"sandbox_id"`
	Connections []record.Record `json:"connections"`
}

// AllowRequest asks for a grant.
type AllowRequest struct {
	Rule  string `json:"rule"`
	Scope string `json:"scope,omitempty"`
}

// RevokeRequest takes a rule away.
type RevokeRequest struct {
	Rule string `json:"rule"`
}

// ModeRequest changes the mode.
type ModeRequest struct {
	Mode string `json:"mode"`
}

// Changed is the reply to a change of policy that is stored and in force.
type Changed struct {
	Notes []string `json:"notes,omitempty"`
}

func (s *Server) getPolicy(w http.ResponseWriter, r *http.Request) error {
	info, err := s.target(r)
	if err != nil {
		return err
	}
	policy, err := s.Fleet.Policy(info.ID)
	if again, _ := s.target(r); again.Instance != info.Instance { // the id has passed to another
		return sandbox.NotFound(info.ID)
	}
	if _, isAdmin := caller(r); !isAdmin {
		for i := range policy.Grants {
			policy.Grants[i].By = ""
		}
	}
	return reply(w, policy, err)
}

func (s *Server) listConnections(w http.ResponseWriter, r *http.Request) error {
	open, err := s.Fleet.Connections(r.PathValue("id"))
	return reply(w, Connections{r.PathValue("id"), open}, err)
}

func (s *Server) allow(w http.ResponseWriter, r *http.Request) error {
	var body AllowRequest
	if err := decode(w, r, maxBody, &body); err != nil {
		return err
	}
	rule, ruleErr := allowlist.ParseRule(body.Rule)
	scope, scopeErr := approval.ParseScope(body.Scope)
	if err := errors.Join(ruleErr, scopeErr); err != nil {
		return badRequest(err)
	}
	notes, err := s.Fleet.Allow(r.PathValue("id"), rule, scope, actor(r))
	if advice.CoversPublicSuffix(rule) {
		notes = append(notes, fmt.Sprintf("%s covers names that anyone can register", rule))
	}
	return reply(w, Changed{notes}, err)
}

func (s *Server) revoke(w http.ResponseWriter, r *http.Request) error {
	var body RevokeRequest
	if err := decode(w, r, maxBody, &body); err != nil {
		return err
	}
	rule, err := allowlist.ParseRule(body.Rule)
	if err != nil {
		return badRequest(err)
	}
	notes, err := s.Fleet.Revoke(r.PathValue("id"), rule, actor(r))
	return reply(w, Changed{notes}, err)
}

func (s *Server) setMode(w http.ResponseWriter, r *http.Request) error {
	var body ModeRequest
	if err := decode(w, r, maxBody, &body); err != nil {
		return err
	}
	mode, err := allowlist.ParseMode(body.Mode)
	if err != nil {
		return badRequest(err)
	}
	return reply(w, Changed{}, s.Fleet.SetMode(r.PathValue("id"), mode, actor(r)))
}
