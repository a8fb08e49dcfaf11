package server

import (
	"cmp"
	"net/http"
	"strconv"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/inbox"
	"sallyport/internal/sandbox"
)

// This file has the routes that explain a policy and change nothing.

// maxSearch bounds a search, each word of which is a pass over all rules.
const maxSearch = 300

func (s *Server) listRules(w http.ResponseWriter, r *http.Request, sb *sandbox.Sandbox) error {
	query := r.URL.Query()
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	limit, _ := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPage)))
	switch {
	case err != nil || offset < 0:
		return failf(http.StatusBadRequest, "offset must be a whole number, from 0")
	case limit < 1 || limit > api.MaxRules:
		return failf(http.StatusBadRequest, "limit must be from 1 to %d", api.MaxRules)
	case len(query.Get("q")) > maxSearch:
		return failf(http.StatusBadRequest, "a search may have at most %d bytes", maxSearch)
	}
	return reply(w, s.Inbox.Rules(sb, query.Get("q"), offset, limit), nil)
}

func (s *Server) verdicts(w http.ResponseWriter, r *http.Request) error {
	var body api.QueryList
	if err := decode(w, r, maxQueries, &body); err != nil {
		return err
	}
	if len(body.Queries) > api.MaxQueries {
		return failf(http.StatusBadRequest, "one request may have at most %d queries", api.MaxQueries)
	}
	return reply(w, api.VerdictList{Verdicts: s.Inbox.Verdicts(body.Queries)}, nil)
}

func (s *Server) preview(w http.ResponseWriter, r *http.Request) error {
	var change api.Change
	if err := decode(w, r, maxBody, &change); err != nil {
		return err
	}
	preview, err := s.previewOf(change)
	return reply(w, preview, err)
}

func (s *Server) previewOf(c api.Change) (none api.Preview, err error) {
	if c.Action != api.ChangeDeny && c.Action != api.ChangeRevoke && c.Action != api.ChangeRemoveGrant {
		return none, failf(http.StatusBadRequest, "%.40q is not an action; use deny, revoke or remove_grant", c.Action)
	}
	var sb *sandbox.Sandbox
	if c.SandboxID != "" || c.Action != api.ChangeRemoveGrant {
		if sb, err = s.Fleet.Get(c.SandboxID, c.Instance); err != nil {
			return none, err
		}
	}
	if c.Action == api.ChangeRemoveGrant {
		return s.Inbox.PreviewRemoval(sb, c.GrantID)
	}
	rule, err := allowlist.ParseRule(c.Rule)
	if err != nil {
		return none, badRequest(err)
	}
	if c.Action == api.ChangeRevoke {
		return s.Inbox.PreviewRevocation(sb, inbox.Revocation{Rule: rule, Exact: c.Exact, GrantID: c.GrantID})
	}
	scope, err := approval.ParseScope(string(c.Scope))
	if err != nil {
		return none, badRequest(err)
	}
	return s.Inbox.PreviewDenial(sb, rule, scope)
}
