package process

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
	"sallyport/internal/workspace/scan"
)

// ScanCopy implements runtime.CopyScanner.
func (r *Runtime) ScanCopy(ctx context.Context, instance string, request io.Reader) (io.ReadCloser, error) {
	dir := r.dir(instance).file(privateDirs[agentproto.DefaultWorkspace])
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, errkind.Gone
	}
	reply, w := io.Pipe()
	go func() { _ = w.CloseWithError(scan.Run(ctx, dir, request, w)) }()
	return reply, nil
}
