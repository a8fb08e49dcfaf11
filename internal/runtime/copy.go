package runtime

import (
	"context"
	"io"

	"sallyport/internal/errkind"
)

// CopyScanner is a Runtime whose sandboxes can have a private copy.
type CopyScanner interface {
	// ScanCopy runs package scan on the workspace of an instance whose plan had Copy. It needs no
	// agent, and may run beside any other call. The caller closes the reply, which is hostile.
	ScanCopy(ctx context.Context, instance string, request io.Reader) (io.ReadCloser, error)
}

// ScanCopy is r's ScanCopy, if it has one.
func ScanCopy(ctx context.Context, r Runtime, instance string, request io.Reader) (io.ReadCloser, error) {
	if scanner, ok := r.(CopyScanner); ok {
		return scanner.ScanCopy(ctx, instance, request)
	}
	return nil, errkind.Invalid.Errorf("this runtime cannot read a private copy")
}
