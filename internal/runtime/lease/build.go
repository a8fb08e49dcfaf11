package lease

import (
	"context"
	"errors"

	"sallyport/internal/runtime"
)

// FindBuilt implements runtime.Builder, if the wrapped runtime does. Images need no lease.
func (l *Runtime) FindBuilt(ctx context.Context, base, recipe string, progress func(runtime.Progress)) (runtime.Built, error) {
	if builder, ok := l.Runtime.(runtime.Builder); ok {
		return builder.FindBuilt(ctx, base, recipe, progress)
	}
	return runtime.Built{}, errors.ErrUnsupported
}

// Commit is like FindBuilt.
func (l *Runtime) Commit(ctx context.Context, instance string, b runtime.Built) error {
	if builder, ok := l.Runtime.(runtime.Builder); ok {
		return builder.Commit(ctx, instance, b)
	}
	return errors.ErrUnsupported
}
