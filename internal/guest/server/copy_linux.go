package server

import (
	"errors"
	"net/http"

	"sallyport/internal/guest/fill"
)

// putCopy changes files as root, so like configure it does so only before the first command.
func (s *server) putCopy(_ http.ResponseWriter, r *http.Request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.defaults == nil {
		return nil, errNoDefaults
	} else if s.started {
		return nil, errors.New("the workspace cannot be filled once a command has started")
	}
	return nil, fill.Unpack(r.Context(), r.Body, s.defaults.files.View.Base, s.defaults.user.UID, s.defaults.user.GID)
}
