package server

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"sallyport/internal/agentproto"
	"sallyport/internal/config"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/secret"
)

// The events that only a creation sends. A foreground sandbox's stream then goes
// on with its own events, and the sandbox lasts as long as the stream.
const (
	EventProgress = "progress"
	EventCreated  = "created"
	EventFailed   = "failed"
)

// CreateRequest asks for a sandbox.
type CreateRequest struct {
	ID     string        `json:"id,omitempty"`
	Spec   sandbox.Spec  `json:"spec"`
	Values secret.Parcel `json:"values,omitempty"` // of the spec's secrets
}

// Failure ends a creation.
type Failure struct {
	Error string `json:"error"`
	Code  int    `json:"code"` // to exit with
}

// Origin is what a sandbox's policy was made from.
type Origin struct {
	ConfigPath string       `json:"config_path"`
	Flags      config.Flags `json:"flags"`
}

// Reload is what a sandbox's file and flags now say.
type Reload struct {
	Network      config.Network  `json:"network"`
	ConfigDigest string          `json:"config_digest"`
	Secrets      []secret.Secret `json:"secrets,omitempty"`
	Values       secret.Parcel   `json:"values,omitempty"` // those that the caller has
}

// Link is a one-time link to the page.
type Link struct {
	URL string `json:"url"`
}

func (s *Server) localRoutes() []route {
	return []route{
		{pattern: "GET /local/daemon", handle: s.describeDaemon},
		{pattern: "POST /local/stop", handle: s.stop},
		{pattern: "POST /local/link", handle: s.link},
		{pattern: "POST /local/rotate", handle: s.rotate},
		{pattern: "POST /local/sandboxes", handle: s.create},
		{pattern: "GET /local/sandboxes/{id}/origin", handle: s.origin},
		{pattern: "PUT /local/sandboxes/{id}/network", handle: s.reload},
		{pattern: "POST /local/sandboxes/{id}/{instance}/own", handle: s.ownAgain},
		{pattern: "/local/agents/{id}/{instance}/{path...}", handle: s.relayToAgent},
	}
}

func (s *Server) describeDaemon(w http.ResponseWriter, _ *http.Request) error {
	d := s.Daemon
	d.Sandboxes = len(s.Fleet.List())
	return reply(w, d, nil)
}

func (s *Server) stop(w http.ResponseWriter, _ *http.Request) error {
	s.Stop()
	return done(w, nil)
}

// link puts the code in the fragment, which a browser sends to no server or proxy.
func (s *Server) link(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, Link{strings.TrimSuffix(s.Daemon.URL, "/") + "/#code=" + s.Token.newCode()}, nil)
}

func (s *Server) rotate(w http.ResponseWriter, _ *http.Request) error {
	return done(w, s.Token.Rotate())
}

// lines returns a function that writes events to w as JSON lines, at once.
func lines(w http.ResponseWriter) func(...event) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	var writing sync.Mutex
	encoder := json.NewEncoder(w)
	return func(events ...event) error {
		writing.Lock()
		defer writing.Unlock()
		for _, e := range events {
			if err := encoder.Encode(e); err != nil {
				return err
			}
		}
		return http.NewResponseController(w).Flush()
	}
}

func (s *Server) create(w http.ResponseWriter, r *http.Request) error {
	var body CreateRequest
	if err := decode(w, r, maxSpec, &body); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, r.Body) // net/http notices a hang-up only after the body
	body.Spec.Config.Secrets = body.Values.Fill(body.Spec.Config.Secrets)
	send := lines(w)
	info, err := s.Fleet.Create(r.Context(), body.ID, body.Spec, func(p runtime.Progress) { _ = send(event{EventProgress, p}) })
	if err != nil {
		failure := Failure{err.Error(), agentproto.CodeFailed}
		if start, ok := errors.AsType[*agentproto.StartError](err); ok {
			failure.Code = start.Code
		}
		_ = send(event{EventFailed, failure})
		return nil
	}
	_ = send(event{EventCreated, info})
	if info.Foreground {
		_ = s.own(r, info.ID, info.Instance, send) // it has been removed already
	}
	return nil
}

func (s *Server) ownAgain(w http.ResponseWriter, r *http.Request) error {
	return s.own(r, r.PathValue("id"), r.PathValue("instance"), lines(w))
}

func (s *Server) own(r *http.Request, id, instance string, send func(...event) error) error {
	if err := s.Fleet.Own(r.Context(), id, instance); err != nil {
		return err
	}
	watcher, err := s.Fleet.Watch(id, false)
	if err != nil {
		return err
	}
	defer watcher.Close()
	s.follow(r.Context(), watcher, send)
	return nil
}

func (s *Server) origin(w http.ResponseWriter, r *http.Request) error {
	path, flags, err := s.Fleet.Origin(r.PathValue("id"))
	return reply(w, Origin{path, flags}, err)
}

func (s *Server) reload(w http.ResponseWriter, r *http.Request) error {
	var body Reload
	if err := decode(w, r, maxSpec, &body); err != nil {
		return err
	}
	policy := config.Policy{Network: body.Network, Secrets: body.Values.Fill(body.Secrets)}
	notes, err := s.Fleet.Reload(r.PathValue("id"), policy, body.ConfigDigest, actor(r))
	return reply(w, Changed{notes}, err)
}

// relayToAgent lets the CLI speak to a sandbox's agent without learning its token.
func (s *Server) relayToAgent(w http.ResponseWriter, r *http.Request) error {
	transport, err := s.Fleet.Agent(r.PathValue("id"), r.PathValue("instance"))
	if err != nil {
		return err
	}
	defer s.Fleet.Use(r.PathValue("id"), r.PathValue("instance"))()
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer r.Body.Close() // left to net/http, an unread full-duplex body makes it panic
	proxy := httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = &url.URL{Scheme: "http", Host: "sandbox", Path: "/" + r.PathValue("path"), RawQuery: r.URL.RawQuery}
			p.Out.Host = ""
		},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			writeError(w, failf(http.StatusBadGateway, "the sandbox does not answer: %.200s", err))
		},
	}
	proxy.ServeHTTP(w, r)
	return nil
}
