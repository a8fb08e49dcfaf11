package server

import (
	"net/http"

	"sallyport/internal/sandbox"
)

// followOne sends a sandbox's events to a terminal that is attached to it. With ?answers=true,
// the sandbox's connections are held meanwhile.
func (s *Server) followOne(w http.ResponseWriter, r *http.Request, sb *sandbox.Sandbox) error {
	if r.URL.Query().Get("answers") == "true" {
		defer sb.AddApprover()()
	}
	watcher, err := s.Watch(sb)
	if err == nil {
		s.follow(r.Context(), watcher, lines(w))
	}
	return err
}
