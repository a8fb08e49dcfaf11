package docker

import (
	"context"
)

// ImageID implements runtime.Runtime.
func (r *Runtime) ImageID(ctx context.Context, instance string) (string, error) {
	c, err := r.sandboxContainer(ctx, instance)
	return c.ImageID, r.explain(err)
}
