package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"

	"sallyport/api"
	"sallyport/internal/sandbox"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
	"sallyport/internal/store"
	"sallyport/internal/template"
)

func (s *Server) createSandbox(w http.ResponseWriter, r *http.Request) error {
	var body api.CreateRequest
	if err := decodeOperation(w, r, &body); err != nil {
		return err
	}
	if body.ID != "" {
		unlock, err := s.createMu.Lock(r.Context(), body.ID)
		if err != nil {
			return err
		}
		defer unlock()
	}
	sb, created, err := s.provision(r, body)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if created {
		status = http.StatusCreated
	}
	writeJSON(w, status, publicSandbox(r, sb))
	return nil
}

type socketKey struct{}

// viaSocket marks a request that came on the unix socket.
func viaSocket(ctx context.Context) context.Context { return context.WithValue(ctx, socketKey{}, true) }

// provision claims a sandbox. A new one gets its snapshot and manifest, or is removed again.
func (s *Server) provision(r *http.Request, want api.CreateRequest) (sb *sandbox.Sandbox, created bool, err error) {
	ctx := r.Context()
	client, _ := caller(r)
	existing, err := s.Fleet.Get(want.ID, "")
	if err != nil || existing.Stored().Spec.Client != client.Name {
		existing = nil
	}
	if existing != nil && existing.Stored().Spec.Template() != "" && existing.Stored().Spec.ConfigPath == s.Pool.ConfigPath {
		want.Template = cmp.Or(want.Template, existing.Stored().Spec.Template())
	}
	wanted, err := s.Pool.Template.Build(template.Caller{Client: client, OnSocket: ctx.Value(socketKey{}) != nil}, want)
	if err != nil {
		return nil, false, err
	}
	var archive io.ReadCloser
	if want.Snapshot != "" {
		if archive, _, err = s.Snapshots.Open(snapshotOwner(r), want.Snapshot); err != nil {
			return nil, false, err
		}
		defer archive.Close()
	}
	if existing != nil { // before it is started, or taken back
		if err := updateExisting(existing, want, &wanted); err != nil && existing.Context().Err() == nil {
			return nil, false, err
		}
	}
	if sb, created, err = s.Pool.Claim(ctx, want.ID, wanted); !created {
		if err == nil && sb != existing { // the provisioner has made it meanwhile
			err = updateExisting(sb, want, &wanted)
		}
		return sb, false, err
	}
	defer sb.Use()()
	if archive != nil {
		_, err = restore(ctx, sb, archive, "")
	}
	if err == nil && want.Manifest != nil {
		err = applyManifest(ctx, sb, *want.Manifest)
	}
	if err != nil {
		return nil, false, errors.Join(err, sb.Remove(sandbox.Decided("create_failed", "its snapshot or manifest could not be applied")))
	}
	if wanted.Tied && ctx.Err() != nil { // nobody will come to hold it
		return nil, false, errors.Join(ctx.Err(), sb.Remove(sandbox.Decided("create_failed", "its caller left before it was ready")))
	}
	return sb, true, nil
}

// updateExisting gives a sandbox the labels and the secrets' values of a repeated create,
// unless that asks for anything else which it lacks.
func updateExisting(sb *sandbox.Sandbox, want api.CreateRequest, wanted *spec.Spec) error {
	current := sb.Stored().Spec
	current.Tied = sb.Stored().IsTied()
	if err := template.CheckSame(want, wanted, &current, sb.Mode()); err != nil {
		return err
	}
	labels := sb.Stored().Spec.Labels
	relabelled := !maps.Equal(withLabels(labels, want.Labels), labels)
	if relabelled {
		err := sb.Update(store.Change{}, func(stored *store.Sandbox) error {
			stored.Spec.Labels = withLabels(stored.Spec.Labels, want.Labels)
			return spec.CheckLabels(stored.Spec.Labels)
		})
		if err != nil {
			return err
		}
	}
	has := secret.Pack(sb.Stored().Spec.Config.Secrets)
	values := template.Values(wanted)
	maps.DeleteFunc(values, func(name string, v secret.Value) bool { return v.Reveal() == has[name].Reveal() })
	if len(values) == 0 && !relabelled {
		return nil
	}
	sb.SetValues(values)
	return sb.Enforce() // an approver may have chosen its sandboxes by label
}

func withLabels(has, more map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, has)
	maps.Copy(all, more)
	return all
}
