package docker

import "context"

// Closed is ClosedNetwork.
type Closed = ClosedNetwork

// OpenClosed is OpenClosedNetwork.
func (r *Runtime) OpenClosed(ctx context.Context, args ...string) (*Closed, error) {
	return r.OpenClosedNetwork(ctx, args...)
}
