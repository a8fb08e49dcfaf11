package server

import (
	"net/http"
	"time"

	"sallyport/api"
	"sallyport/internal/sandbox"
)

func (s *Server) setTTL(w http.ResponseWriter, r *http.Request, sb *sandbox.Sandbox) error {
	var body api.TTLRequest
	if err := decode(w, r, maxBody, &body); err != nil {
		return err
	}
	if body.TTLSeconds == nil || *body.TTLSeconds < 0 || *body.TTLSeconds > api.MaxTTLSeconds {
		return failf(http.StatusBadRequest, "ttl_seconds must be from 1 to %d, or 0 for no limit", api.MaxTTLSeconds)
	}
	_, isAdmin := caller(r)
	err := s.Lifetimes.SetTTL(sb, time.Duration(*body.TTLSeconds)*time.Second, !isAdmin)
	return reply(w, publicSandbox(r, sb), err)
}

func (s *Server) untie(w http.ResponseWriter, _ *http.Request, sb *sandbox.Sandbox) error {
	return done(w, s.Lifetimes.Untie(sb))
}
