package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"sallyport/api/files"
	"sallyport/internal/errkind"
	"sallyport/internal/sandbox"
	"sallyport/internal/store/snapshot"
)

// snapshotTimeout keeps a stalled sandbox from holding a save or a restore for ever.
const snapshotTimeout = time.Hour

// SaveRequest asks for a snapshot of a sandbox's workspace.
type SaveRequest struct {
	Name string `json:"name,omitempty"` // default: the sandbox's id
	User string `json:"user,omitempty"`
}

// RestoreRequest replaces a sandbox's workspace.
type RestoreRequest struct {
	Snapshot string `json:"snapshot"`
	User     string `json:"user,omitempty"`
}

// SnapshotList has the oldest first.
type SnapshotList struct {
	Snapshots []snapshot.Info `json:"snapshots"`
}

// Resumed is the reply to a resume.
type Resumed struct {
	Sandbox  sandbox.Info `json:"sandbox"`
	Snapshot string       `json:"snapshot,omitempty"` // what it was made from, unless it was live
}

// NewSandbox is a ClaimRequest with what a sandbox starts with, if it is new.
type NewSandbox struct {
	ClaimRequest
	Snapshot string          `json:"snapshot,omitempty"`
	Manifest *files.Manifest `json:"manifest,omitempty"` // applied over the snapshot
}

// snapshotOwner is the caller, unless the admin names a client.
func snapshotOwner(r *http.Request) string {
	client, isAdmin := caller(r)
	if isAdmin {
		return cmp.Or(r.URL.Query().Get("client"), client.Name)
	}
	return client.Name
}

func (s *Server) listSnapshots(w http.ResponseWriter, r *http.Request) error {
	owner := snapshotOwner(r)
	if _, isAdmin := caller(r); isAdmin {
		owner = r.URL.Query().Get("client")
	}
	return reply(w, SnapshotList{s.Snapshots.List(owner)}, nil)
}

func (s *Server) downloadSnapshot(w http.ResponseWriter, r *http.Request) error {
	archive, info, err := s.Snapshots.Open(snapshotOwner(r), r.PathValue("name"))
	if err != nil {
		return err
	}
	defer archive.Close()
	return sendBytes(w, archive, info.Size)
}

func (s *Server) uploadSnapshot(w http.ResponseWriter, r *http.Request) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(snapshotTimeout))
	info, err := s.Snapshots.Save(r.Context(), snapshot.Info{Client: snapshotOwner(r), Name: r.PathValue("name")}, r.Body)
	return reply(w, info, err)
}

func (s *Server) removeSnapshot(w http.ResponseWriter, r *http.Request) error {
	return done(w, s.Snapshots.Remove(snapshotOwner(r), r.PathValue("name")))
}

func (s *Server) saveSnapshot(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
	var body SaveRequest
	return s.bodies.read(w, r, &body, func() error {
		ctx, cancel := context.WithTimeout(r.Context(), snapshotTimeout)
		defer cancel()
		workspace, err := s.Fleet.Workspace(ctx, info.ID, info.Instance, body.User)
		if err != nil {
			return err
		}
		archive, err := workspace.Snapshot(ctx, files.SnapshotRequest{Gzip: true, User: body.User})
		if err != nil {
			return err
		}
		defer archive.Close()
		saved, err := s.Snapshots.Save(ctx, snapshot.Info{Client: snapshotOwner(r), Name: cmp.Or(body.Name, info.ID), SandboxID: info.ID}, archive)
		return reply(w, saved, err)
	})
}

func (s *Server) restoreSnapshot(w http.ResponseWriter, r *http.Request, info sandbox.Info) error {
	var body RestoreRequest
	return s.bodies.read(w, r, &body, func() error {
		archive, _, err := s.Snapshots.Open(snapshotOwner(r), body.Snapshot)
		if err != nil {
			return err
		}
		defer archive.Close()
		totals, err := s.restore(r.Context(), info, archive, body.User)
		return reply(w, totals, err)
	})
}

func (s *Server) restore(ctx context.Context, info sandbox.Info, archive io.Reader, user string) (files.Totals, error) {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	workspace, err := s.Fleet.Workspace(ctx, info.ID, info.Instance, user)
	if err != nil {
		return files.Totals{}, err
	}
	return workspace.Restore(ctx, files.RestoreRequest{User: user}, archive)
}

func (s *Server) resume(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	end, err := s.furnishing.take(r.Context(), id)
	if err != nil {
		return err
	}
	defer end()
	if live, err := s.target(r); err == nil {
		if live, err = s.Fleet.Revive(r.Context(), id, live.Instance); !errors.Is(err, errkind.Gone) && !errors.Is(err, errkind.NotFound) {
			live, _ = visible(r, live)
			return reply(w, Resumed{Sandbox: live}, err)
		}
	}
	name, ok := s.Snapshots.Latest(snapshotOwner(r), id)
	if !ok {
		return fmt.Errorf("%w of %.70q to resume, and no such sandbox", snapshot.ErrNotFound, id)
	}
	info, created, err := s.furnish(r, NewSandbox{ClaimRequest: ClaimRequest{ID: id}, Snapshot: name})
	if !created {
		name = ""
	}
	return reply(w, Resumed{info, name}, err)
}
