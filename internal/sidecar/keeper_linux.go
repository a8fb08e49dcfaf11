package sidecar

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"

	"sallyport/internal/confine"
	"sallyport/internal/link"
)

// RunKeeper is the keeper container's main process, which lives in the sandbox's network
// namespace. It makes the interface there, gives up root and NET_ADMIN, and then writes one
// line to ready. It opens no port, and has no route that the sandbox lacks.
func RunKeeper(ctx context.Context, ready io.Writer) error {
	runtime.GOMAXPROCS(1)
	tap, err := link.OpenSandboxEnd()
	if err != nil {
		return err
	}
	if err := confine.DropRoot(); err != nil {
		return fmt.Errorf("dropping privileges: %w", err)
	}
	_ = os.Remove(link.KeeperSocket) // an engine may keep /dev/shm from one start to the next
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: link.KeeperSocket})
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(ready, "ready"); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- link.Keep(tap, listener) }()
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}
