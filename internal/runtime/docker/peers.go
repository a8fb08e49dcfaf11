package docker

import (
	"cmp"
	"context"
	"slices"

	"github.com/docker/docker/api/types/container"
)

// PeerInstances implements lease.Peers, for the other homes with the same Options.Peers.
func (r *Runtime) PeerInstances(ctx context.Context) (instances []string, err error) {
	found, err := r.peerContainers(ctx)
	for _, c := range found {
		instances = append(instances, c.Labels[labelInstance])
	}
	slices.Sort(instances)
	return slices.Compact(instances), r.explain(err)
}

// RemovePeerInstance implements lease.Peers. The caller holds its lease.
func (r *Runtime) RemovePeerInstance(ctx context.Context, instance string) error {
	found, err := r.peerContainers(ctx, labelInstance+"="+instance)
	return r.explain(cmp.Or(err, r.removeAll(ctx, found)))
}

func (r *Runtime) peerContainers(ctx context.Context, labels ...string) ([]container.Summary, error) {
	if r.opts.Peers == "" {
		return nil, nil
	}
	found, err := r.labelled(ctx, append(labels, labelPeers+"="+r.opts.Peers)...)
	return slices.DeleteFunc(found, func(c container.Summary) bool {
		return c.Labels[labelHome] == r.opts.HomeID || c.Labels[labelInstance] == ""
	}), err
}
