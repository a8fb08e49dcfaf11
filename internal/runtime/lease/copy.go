package lease

import (
	"context"
	"io"

	"sallyport/internal/runtime"
)

// ScanCopy implements runtime.CopyScanner.
func (l *Runtime) ScanCopy(ctx context.Context, instance string, request io.Reader) (io.ReadCloser, error) {
	return runtime.ScanCopy(ctx, l.Runtime, instance, request)
}
