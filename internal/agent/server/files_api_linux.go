package server

import (
	"errors"
	"net/http"

	"sallyport/internal/agent/fileserver"
)

func (s *server) fileRoutes(mux *http.ServeMux) { fileserver.Register(mux, s.fileSandbox) }

func (s *server) fileSandbox() (fileserver.Sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.defaults == nil {
		// Guessing would do as root what was meant for another user.
		return fileserver.Sandbox{}, errors.New("the sandbox's agent has not been given its default user yet")
	}
	return fileserver.Sandbox{User: s.defaults.user, Dir: s.defaults.dir}, nil
}
