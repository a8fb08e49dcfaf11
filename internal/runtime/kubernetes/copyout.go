package kubernetes

import (
	"context"
	"errors"
	"io"
)

// CopyOut implements runtime.Runtime.
func (r *Runtime) CopyOut(ctx context.Context, instance, source string, w io.Writer) error {
	return errors.ErrUnsupported
}
