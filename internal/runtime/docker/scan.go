package docker

import (
	"context"
	"crypto/rand"
	"io"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	dockermount "github.com/docker/docker/api/types/mount"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
	"sallyport/internal/workspace/scan"
)

var scannerLimits = runtime.Resources{Memory: 2 << 30, Pids: 128}

// ScanCopy implements runtime.CopyScanner. Today's agent reads the volume in a container of its own,
// which has no network, can write nothing, and runs nothing of the sandbox's.
func (r *Runtime) ScanCopy(ctx context.Context, instance string, request io.Reader) (io.ReadCloser, error) {
	reply, err := r.startScanner(ctx, instance, request)
	return reply, r.explain(err)
}

func (r *Runtime) startScanner(ctx context.Context, instance string, request io.Reader) (io.ReadCloser, error) {
	unlock, err := r.shared.Lock(ctx, workspaceVolume(instance))
	if err != nil {
		return nil, err
	}
	defer unlock()
	v, err := r.findWorkspace(ctx, instance)
	if err != nil {
		return nil, err
	}
	l := &launch{Runtime: r, plan: runtime.Plan{ID: v.Labels[labelID], Instance: instance, NamePrefix: "sallyport"}}
	if err := inOrder(ctx, l.queryEngine, l.findAgent, l.supplyPrograms); err != nil {
		return nil, err
	}
	s := r.baseSpec(l.plan, roleScanner, l.sidecarImage, agentPath, scan.Command)
	s.name = "sallyport-scan-" + rand.Text()
	s.config.OpenStdin, s.config.StdinOnce, s.config.AttachStdin = true, true, true
	s.host.CapAdd, s.host.Resources = []string{"DAC_OVERRIDE"}, l.info.limits(scannerLimits)
	s.host.LogConfig, s.host.AutoRemove = container.LogConfig{Type: "none"}, true
	s.host.Mounts = []dockermount.Mount{volumeMount(v.Name, workspace, true, true), volumeMount(agentVolume(l.agentProgram), mount.AgentDir, true, true)}
	id, err := l.createFromProxyImage(ctx, s)
	if err != nil {
		return nil, err
	}
	reply := &scanReply{remove: func() {
		ctx, cancel := detach(ctx)
		defer cancel()
		_ = r.remove(ctx, id) // else Remove finds it
	}}
	// The stream is not the instance's, since those are closed when the sandbox stops.
	reply.stream, err = r.openStream(ctx, s.name, func() (types.HijackedResponse, error) {
		return r.api.ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	})
	if err != nil {
		reply.remove()
		return nil, cannot("read the sandbox's workspace", err)
	}
	reply.stop = context.AfterFunc(ctx, func() { _ = reply.stream.Close() })
	if err = r.start(ctx, roleScanner, id); err == nil {
		_, err = io.Copy(reply.stream, request)
	}
	if err != nil {
		_ = reply.Close()
		return nil, err
	}
	return reply, nil
}

// scanReply removes its container when it is closed.
type scanReply struct {
	*stream
	stop   func() bool
	remove func()
}

func (s *scanReply) Close() error {
	s.stop()
	defer s.remove()
	return s.stream.Close()
}
