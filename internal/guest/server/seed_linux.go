package server

import (
	"errors"
	"net/http"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/seed"
)

func (s *server) putSeed(_ *http.Request, wanted agentproto.Seed) (any, error) {
	s.mu.Lock()
	attr, err := s.attrLocked("")
	d, started := s.defaults, s.started
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if started {
		wanted.Dirs = nil // this is a repeat, and root may now be led astray
	}
	if attr.Env["HOME"] == "" {
		return nil, errors.New("the user has no home; set HOME")
	}
	notes, err := seed.Place{System: d.system, User: d.user, Home: attr.Env["HOME"], Mounts: d.Mounts}.Apply(wanted)
	return agentproto.SetupReply{Notes: notes}, err
}
