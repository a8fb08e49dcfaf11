package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"sallyport/api"
	"sallyport/api/files"
	"sallyport/internal/errkind"
	"sallyport/internal/sandbox"
	"sallyport/internal/store/snapshot"
)

// snapshotTimeout keeps a stalled sandbox from holding a save or a restore for ever.
const snapshotTimeout = time.Hour

// snapshotOwner is the caller, unless the admin names a client.
func snapshotOwner(r *http.Request) string {
	client, isAdmin := caller(r)
	if isAdmin {
		return cmp.Or(r.URL.Query().Get("client"), client.Name)
	}
	return client.Name
}

func publicSnapshot(i snapshot.Info) api.Snapshot {
	return api.Snapshot{Name: i.Name, Client: i.Client, SandboxID: i.SandboxID, Created: i.Created, Size: i.Size, Contents: i.Contents}
}

func (s *Server) listSnapshots(w http.ResponseWriter, r *http.Request) error {
	owner := snapshotOwner(r)
	if _, isAdmin := caller(r); isAdmin {
		owner = r.URL.Query().Get("client")
	}
	list := api.SnapshotList{Snapshots: []api.Snapshot{}}
	for _, info := range s.Snapshots.List(owner) {
		list.Snapshots = append(list.Snapshots, publicSnapshot(info))
	}
	return reply(w, list, nil)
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
	return reply(w, publicSnapshot(info), err)
}

func (s *Server) removeSnapshot(w http.ResponseWriter, r *http.Request) error {
	return done(w, s.Snapshots.Remove(snapshotOwner(r), r.PathValue("name")))
}

func (s *Server) saveSnapshot(w http.ResponseWriter, r *http.Request, sb *sandbox.Sandbox) error {
	var body api.SaveRequest
	if err := decodeOperation(w, r, &body); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), snapshotTimeout)
	defer cancel()
	workspace, err := workspaceOf(ctx, sb, body.User)
	if err != nil {
		return err
	}
	archive, err := workspace.Snapshot(ctx, files.SnapshotRequest{Gzip: true, User: body.User})
	if err != nil {
		return err
	}
	defer archive.Close()
	has := &sb.Stored().Spec
	origin := snapshot.Origin{Template: has.Template(), NoSudo: has.Client != "" && !has.Config.Sudo, Restricted: has.IsRestricted()}
	saved, err := s.Snapshots.Save(ctx, snapshot.Info{Client: snapshotOwner(r), Name: cmp.Or(body.Name, sb.ID()), SandboxID: sb.ID(), Origin: origin}, archive)
	return reply(w, publicSnapshot(saved), err)
}

func (s *Server) restoreSnapshot(w http.ResponseWriter, r *http.Request, sb *sandbox.Sandbox) error {
	var body api.RestoreRequest
	if err := decodeOperation(w, r, &body); err != nil {
		return err
	}
	archive, _, err := s.Snapshots.Open(snapshotOwner(r), body.Snapshot)
	if err != nil {
		return err
	}
	defer archive.Close()
	totals, err := restore(r.Context(), sb, archive, body.User)
	return reply(w, totals, err)
}

func restore(ctx context.Context, sb *sandbox.Sandbox, archive io.Reader, user string) (files.Totals, error) {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	workspace, err := workspaceOf(ctx, sb, user)
	if err != nil {
		return files.Totals{}, err
	}
	return workspace.Restore(ctx, files.RestoreRequest{User: user}, archive)
}

func (s *Server) resume(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	unlock, err := s.createMu.Lock(r.Context(), id)
	if err != nil {
		return err
	}
	defer unlock()
	if sb, err := s.target(r, ""); err == nil {
		if err := s.Pool.Reclaim(r.Context(), sb); !errors.Is(err, errkind.Gone) && !errors.Is(err, errkind.NotFound) {
			return reply(w, api.ResumeResult{Sandbox: publicSandbox(r, sb)}, err)
		}
	}
	latest, ok := s.Snapshots.Latest(snapshotOwner(r), id)
	if !ok {
		return fmt.Errorf("%w of %.70q to resume, and no such sandbox", snapshot.ErrNotFound, id)
	}
	name := latest.Name
	if latest.Origin.Restricted {
		return errkind.Conflict.Codef(api.CodeSandboxDiffers, "the sandbox %s had network settings or a user of its own, which a snapshot does not keep; create it with them and \"snapshot\": %q", id, name)
	}
	want := api.CreateRequest{ID: id, Snapshot: name, Template: latest.Origin.Template}
	if latest.Origin.NoSudo {
		want.Sudo = new(false)
	}
	sb, created, err := s.provision(r, want)
	if err != nil {
		return err
	}
	if !created {
		name = ""
	}
	return reply(w, api.ResumeResult{Sandbox: publicSandbox(r, sb), Snapshot: name}, nil)
}
