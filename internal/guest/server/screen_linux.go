package server

import (
	"net/http"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/httpjson"
)

func (s *server) getScreen(_ http.ResponseWriter, r *http.Request) (any, error) {
	c, ok := s.commands.Get(r.PathValue("id"))
	if !ok || c.lasting == nil {
		return nil, httpjson.Errorf(http.StatusGone, "it is not a running session")
	}
	return agentproto.ScreenText{Text: c.lasting.Text()}, nil
}
