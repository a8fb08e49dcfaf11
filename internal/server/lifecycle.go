package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/server/aioproxy"
	"sallyport/internal/spec"
)

// ClaimRequest is all that a client decides about a sandbox.
type ClaimRequest struct {
	ID     string             `json:"id,omitempty"`
	Labels map[string]string  `json:"labels,omitempty"`
	Mounts []spec.ClientMount `json:"mounts,omitempty"`
}

// Relay is the way to a sandbox's own API.
type Relay struct {
	URL   string `json:"url"`            // with the token in its path
	Page  string `json:"page,omitempty"` // with the token as Basic credentials, for a browser
	Token string `json:"token"`
}

func (s *Server) createSandbox(w http.ResponseWriter, r *http.Request) error {
	var body NewSandbox
	return s.bodies.read(w, r, &body, func() error {
		end, err := s.furnishing.take(r.Context(), body.ID)
		if err != nil {
			return err
		}
		defer end()
		info, created, err := s.furnish(r, body)
		if err == nil && created {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusCreated)
		}
		return reply(w, info, err)
	})
}

// furnish claims a sandbox and, if it is new, fills it or removes it again.
func (s *Server) furnish(r *http.Request, want NewSandbox) (info sandbox.Info, created bool, err error) {
	ctx := r.Context()
	client, _ := caller(r)
	wanted, err := s.Fleet.SpecFor(client.Name)
	if err != nil {
		return info, false, err
	}
	wanted.Labels = want.Labels
	if err := wanted.AddMounts(want.Mounts, client.MountRoots); err != nil {
		return info, false, err
	}
	var archive io.ReadCloser
	if want.Snapshot != "" {
		if archive, _, err = s.Snapshots.Open(snapshotOwner(r), want.Snapshot); err != nil {
			return info, false, err
		}
		defer archive.Close()
	}
	info, created, err = s.Fleet.Claim(ctx, want.ID, wanted)
	if info, _ = visible(r, info); !created {
		return info, false, err
	}
	defer s.Fleet.Use(info.ID, info.Instance)()
	if archive != nil {
		_, err = s.restore(ctx, info, archive, "")
	}
	if err == nil && want.Manifest != nil {
		err = s.Fleet.ApplyManifest(ctx, info.ID, info.Instance, *want.Manifest)
	}
	if err != nil {
		return sandbox.Info{}, false, errors.Join(err, s.Fleet.Remove(info.ID, info.Instance))
	}
	return info, true, nil
}

func (s *Server) getSandbox(w http.ResponseWriter, r *http.Request) error {
	info, err := s.target(r)
	return reply(w, sandbox.MarkChanged(info)[0], err)
}

func (s *Server) removeSandbox(w http.ResponseWriter, r *http.Request) error {
	info, err := s.target(r)
	if only := r.URL.Query().Get("instance"); err == nil && (only == "" || only == info.Instance) {
		err = s.Fleet.Remove(info.ID, info.Instance)
	}
	if errors.Is(err, errkind.NotFound) {
		err = nil
	}
	return done(w, err)
}

func (s *Server) releaseSandbox(w http.ResponseWriter, r *http.Request) error {
	info, err := s.target(r)
	if err == nil {
		err = s.Fleet.Release(info.ID, info.Instance)
	}
	return done(w, err)
}

// Started is the reply to a start.
type Started struct {
	Sandbox sandbox.Info `json:"sandbox"`
	Notes   []string     `json:"notes,omitempty"`
}

func (s *Server) startSandbox(w http.ResponseWriter, r *http.Request) error {
	var started Started
	info, err := s.Fleet.Start(context.WithoutCancel(r.Context()), r.PathValue("id"), func(p runtime.Progress) {
		if p.Note != "" {
			started.Notes = append(started.Notes, p.Note)
		}
	})
	started.Sandbox = info
	return reply(w, started, err)
}

// openRelay gives a client the listener that it is known to reach, and the admin a
// port of the sandbox's own, where its pages work too.
func (s *Server) openRelay(w http.ResponseWriter, r *http.Request) error {
	info, err := s.target(r)
	if err != nil {
		return err
	}
	token, err := s.Fleet.RelayToken(info.ID, info.Instance)
	if err != nil {
		return err
	}
	if _, isAdmin := caller(r); !isAdmin {
		return reply(w, Relay{URL: s.ClientURL + aioproxy.Path(info.ID, token), Token: token}, nil)
	}
	port, err := s.Fleet.OpenRelay(info.ID, info.Instance)
	base := fmt.Sprintf("http://127.0.0.1:%d", port)
	return reply(w, Relay{base + aioproxy.Path(info.ID, token), aioproxy.Page(info, port, token), token}, err)
}

func (s *Server) sharedRelayURL(info sandbox.Info) (string, error) {
	token, err := s.Fleet.RelayToken(info.ID, info.Instance)
	return s.ClientURL + aioproxy.Path(info.ID, token), err
}
