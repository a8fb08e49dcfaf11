package docker

import (
	"context"

	"sallyport/internal/sandbox"
)

var _ sandbox.ImageIdentifier = (*Runtime)(nil)

// ImageID implements sandbox.ImageIdentifier.
func (r *Runtime) ImageID(ctx context.Context, instance string) (string, error) {
	c, err := r.sandboxContainer(ctx, instance)
	return c.ImageID, r.explain(err)
}
