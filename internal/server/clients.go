package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"sallyport/internal/config"
	"sallyport/internal/sandbox"
	"sallyport/internal/server/aioproxy"
	"sallyport/internal/server/deerflow"
)

// ForClients returns the handler of clients_listen. It knows no admin route and not
// the admin's token, so nothing that reaches it can answer a prompt or change a policy.
func (s *Server) ForClients() http.Handler {
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		switch r.access {
		case anyone:
			mux.Handle(r.pattern, r.handle)
		case clients:
			mux.Handle(r.pattern, s.requireKey(r.handle))
		}
	}
	mux.Handle("/", s.requireKey(unknownRoute))
	deerflow.Options{Fleet: s.Fleet, Client: s.clientOf, Layout: s.layoutOf, URL: s.sharedRelayURL}.Register(mux)

	relays := aioproxy.Shared(s.Fleet)
	return s.ClientSite.guard("launcher.advertise_url", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, aioproxy.Prefix) { // not through the mux, which tidies paths
			relays.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
}

// clientOf compares digests, so that not even a key's length shows in the time taken.
func (s *Server) clientOf(key string) (found config.Client, ok bool) {
	given := sha256.Sum256([]byte(key))
	for _, c := range s.Config.Clients {
		if want := sha256.Sum256([]byte(c.Key)); subtle.ConstantTimeCompare(given[:], want[:]) == 1 && c.Key != "" {
			found, ok = c, true
		}
	}
	return found, ok
}

// layoutOf keeps DeerFlow's files from other clients, if DeerFlow has a key of its own.
func (s *Server) layoutOf(c config.Client) deerflow.Layout {
	isDeerFlow := func(c config.Client) bool { return c.Name == config.ProvisionerClient }
	if !isDeerFlow(c) && slices.ContainsFunc(s.Config.Clients, isDeerFlow) {
		return deerflow.Layout{}
	}
	return deerflow.Layout{Dir: s.Config.DeerFlowDir, ThreadData: s.Config.ThreadDataMounts == nil || *s.Config.ThreadDataMounts}
}

type clientKey struct{}

func (s *Server) requireKey(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		c, ok := s.clientOf(r.Header.Get("X-API-Key"))
		if !ok {
			c, ok = s.clientOf(tokenOf(r))
		}
		if !ok {
			w.Header().Set("WWW-Authenticate", `Bearer realm="sallyport"`)
			return failf(http.StatusUnauthorized, "the client key is missing or wrong; send one of launcher.clients as a Bearer token or in X-API-Key")
		}
		return next(w, r.WithContext(context.WithValue(r.Context(), clientKey{}, c)))
	}
}

// caller returns the client that made a request. Any other request is the admin's.
func caller(r *http.Request) (c config.Client, isAdmin bool) {
	if c, ok := r.Context().Value(clientKey{}).(config.Client); ok {
		return c, false
	}
	return config.Client{Name: config.AdminClient}, true
}

// visible returns what the caller may know of a sandbox, if anything.
func visible(r *http.Request, info sandbox.Info) (sandbox.Info, bool) {
	c, isAdmin := caller(r)
	if !isAdmin {
		info.ConfigPath = ""
	}
	return info, isAdmin || info.Client == c.Name
}

// target returns the sandbox that the path names. Another's does not exist for a
// client. Handlers go on with its Instance, which no later sandbox can have.
func (s *Server) target(r *http.Request) (sandbox.Info, error) {
	id := r.PathValue("id")
	info, err := s.Fleet.Get(id)
	if info, ok := visible(r, info); ok && err == nil {
		s.Fleet.Use(id, info.Instance)()
		return info, nil
	}
	return sandbox.Info{}, sandbox.NotFound(id)
}
