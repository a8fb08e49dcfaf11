package kubernetes

import (
	"context"
	"fmt"
	"io"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/pod"
	"sallyport/internal/runtime"
)

// lastUnlinkTimeout bounds the try to end the proxy of a pod that is going anyway.
const lastUnlinkTimeout = 2 * time.Second

var errNoPod = errkind.NotFound.Errorf("the sandbox's pod has been deleted")

// Control implements runtime.Runtime. The stream is an exec in the keeper's container, so it works
// wherever the API server can be reached. The session on it must never be silent for patience.silence.
func (r *Runtime) Control(ctx context.Context, instance string) (io.ReadWriteCloser, error) {
	p, err := r.podWithKeeper(ctx, instance)
	if err != nil {
		return nil, err
	}
	s, err := r.api.exec(ctx, p.name, pod.KeeperContainer, pod.BridgeArgs(), true, r.patience.silence)
	if err != nil {
		return nil, p.blameNode(err)
	}
	return s, nil
}

func (r *Runtime) podWithKeeper(ctx context.Context, instance string) (*object, error) {
	found, err := r.current(ctx, instance)
	switch {
	case err != nil:
		return nil, err
	case found.pod == nil:
		return nil, errkind.Gone.Errorf("%s", errNoPod.Error())
	case found.pod.closed:
		return nil, errkind.Gone.Errorf("the keeper of the pod %s has ended", found.pod.name)
	}
	return found.pod, nil
}

// Relink implements runtime.Runtime.
func (r *Runtime) Relink(ctx context.Context, plan runtime.Plan) error {
	p, err := r.podWithKeeper(ctx, plan.Instance)
	if err != nil {
		return err
	}
	if p.exit != nil {
		return errkind.Gone.Errorf("the pod %s has ended", p.name)
	}
	r.records.edit(plan.Instance, func(rec *record) { rec.Unlinked = false })
	// An order that was cut short may still arrive. That is safe, since a pod's proxy lets nothing out before it has a policy.
	if err := r.run(ctx, p, pod.KeeperContainer, pod.RelinkArgs(plan.SidecarArgs), io.Discard); err != nil {
		return fmt.Errorf("cannot start the pod's proxy: %w", err)
	}
	return nil
}

// Unlink implements runtime.Runtime.
func (r *Runtime) Unlink(ctx context.Context, instance string) error {
	found, err := r.current(ctx, instance)
	p := found.pod
	switch {
	case err != nil:
		return err
	case p == nil, p.closed, p.exited:
		return nil
	case p.deleting && p.silent: // the proxy's lease is all that can end its network
		return nil
	case p.deleting:
		brief, cancel := context.WithTimeout(ctx, lastUnlinkTimeout)
		defer cancel()
		_ = r.run(brief, p, pod.KeeperContainer, pod.UnlinkArgs(), io.Discard) // the keeper may have gone first
		return nil
	}
	err = r.run(ctx, p, pod.KeeperContainer, pod.UnlinkArgs(), io.Discard)
	if err == nil {
		r.records.edit(instance, func(rec *record) { rec.Unlinked = true })
		return nil
	}
	if found, failed := r.refresh(ctx, instance); failed == nil && (found.pod == nil || found.pod.closed || found.pod.exited) {
		return nil
	}
	return fmt.Errorf("cannot end the pod's proxy: %w", err)
}

// run runs a command to its end. Its failure is a commandError.
func (r *Runtime) run(ctx context.Context, p *object, container string, command []string, stdout io.Writer) error {
	s, err := r.api.exec(ctx, p.name, container, command, false, r.patience.silence)
	if err != nil {
		return p.blameNode(err)
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()
	if _, err = io.Copy(stdout, s); err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (o *object) blameNode(err error) error {
	if o.silent {
		return errkind.Unavailable.Errorf("the node %s is not answering: %w", o.node, err)
	}
	return err
}
