package server

import (
	"errors"
	"net/http"

	"sallyport/internal/guest/sudo"
	"sallyport/internal/guest/trust"
)

// putWithdraw takes the agent's own files out of a sandbox that is about to become an image.
func (s *server) putWithdraw(http.ResponseWriter, *http.Request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := sudo.Uninstall(s.System)
	if s.certificates != "" {
		err = errors.Join(err, trust.Remove([]byte(s.certificates), s.trustOptions()))
	}
	return nil, err
}
