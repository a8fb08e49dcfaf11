package docker

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

const (
	// bridgeUser is the user that the sidecar itself becomes.
	bridgeUser = "65532:65532"
	// streamBuffer holds eight of the engine's largest frames.
	streamBuffer = 256 << 10
)

// Control implements runtime.Runtime. The stream is an exec in the sidecar, so
// it works wherever the engine's API does, and no port is published. One Read and
// one Write may run at once, and Close interrupts both.
func (r *Runtime) Control(ctx context.Context, instance string) (io.ReadWriteCloser, error) {
	for s, owner := range r.streams.Range {
		if s := s.(*stream); owner == instance && s.unclaimed.Swap(false) {
			return s, nil
		}
	}
	found, err := r.find(ctx, instance, roleSidecar)
	if err != nil {
		return nil, r.explain(err)
	}
	if len(found) == 0 || !isRunning(found[0]) {
		return nil, errors.New("the sandbox's sidecar is not running")
	}
	s, err := r.openBridge(ctx, instance, found[0].ID)
	if err != nil {
		return nil, r.explain(err)
	}
	return s, nil
}

func (r *Runtime) openBridge(ctx context.Context, instance, sidecarID string) (*stream, error) {
	exec, err := r.api.ContainerExecCreate(ctx, sidecarID, container.ExecOptions{
		User: bridgeUser, Cmd: []string{proxyPath, "bridge"},
		AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return nil, cannot("reach the sidecar", err)
	}
	s, err := r.openStream(ctx, instance, func() (types.HijackedResponse, error) {
		return r.api.ContainerExecAttach(ctx, exec.ID, container.ExecAttachOptions{})
	})
	if err != nil {
		return nil, cannot("reach the sidecar", err)
	}
	s.execID = exec.ID
	return s, nil
}

// openStream waits for attach only as long as ctx lasts, which the client ignores once it has dialled.
func (r *Runtime) openStream(ctx context.Context, instance string, attach func() (types.HijackedResponse, error)) (*stream, error) {
	var attached types.HijackedResponse
	done := make(chan error)
	go func() {
		var err error
		attached, err = attach()
		select {
		case done <- err:
		case <-ctx.Done():
			if err == nil {
				attached.Close()
			}
		}
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, err
		}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s := &stream{conn: attached.Conn, frames: bufio.NewReaderSize(attached.Reader, streamBuffer), registry: &r.streams}
	r.streams.Store(s, instance)
	return s, nil
}

// stream is a process's standard input and output. The engine frames the output:
// a byte for the stream, three of padding, a big-endian length, then the payload.
// Payloads are read in place, with no goroutine or pipe between.
type stream struct {
	conn     net.Conn
	frames   *bufio.Reader
	registry *sync.Map // holds the stream while it is open
	execID   string
	// unclaimed marks a stream that was opened ahead, for the next call of Control.
	unclaimed atomic.Bool

	header    [8]byte
	remaining int64 // of the current stdout frame
	stderr    tail
}

func (s *stream) Read(p []byte) (int, error) {
	for s.remaining == 0 {
		if err := s.nextFrame(); err != nil {
			return 0, s.explainEOF(err)
		}
	}
	n, err := s.frames.Read(p[:min(int64(len(p)), s.remaining)])
	s.remaining -= int64(n)
	return n, s.explainEOF(midFrame(err))
}

func (s *stream) nextFrame() error {
	if _, err := io.ReadFull(s.frames, s.header[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(s.header[4:]))
	switch stdcopy.StdType(s.header[0]) {
	case stdcopy.Stdout:
		s.remaining = size
		return nil
	case stdcopy.Stderr, stdcopy.Systemerr:
		_, err := io.CopyN(&s.stderr, s.frames, size)
		return midFrame(err)
	}
	return fmt.Errorf("the engine sent the malformed frame header %q", s.header)
}

func midFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// explainEOF replaces a bare EOF with the bridge's error output, if there is any.
func (s *stream) explainEOF(err error) error {
	if (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) && len(s.stderr.data) > 0 {
		return fmt.Errorf("the control stream ended: %s", oneLine(s.stderr.String()))
	}
	return err
}

func (s *stream) Write(p []byte) (int, error) { return s.conn.Write(p) }

// Close closes both directions, which makes the engine drop unread output.
func (s *stream) Close() error {
	if _, open := s.registry.LoadAndDelete(s); !open {
		return nil
	}
	return s.conn.Close()
}

const allInstances = ""

// closeStreams closes an instance's control streams, which comes before any removal: the
// engine does not finish removing a container while an exec's output waits to be read.
func (r *Runtime) closeStreams(instance string) {
	for s, owner := range r.streams.Range {
		if instance == owner || instance == allInstances {
			_ = s.(*stream).Close() // its user learns from the next Read or Write
		}
	}
}
