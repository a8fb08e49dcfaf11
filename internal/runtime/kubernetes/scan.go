package kubernetes

import (
	"context"
	"errors"
	"io"
	"time"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/workspace/scan"
)

const (
	// scanSilence is long, since a scan sends nothing while it reads files that have not changed.
	scanSilence = 10 * time.Minute
	// statusLag is how far a pod's status may be behind its container.
	statusLag = 5 * time.Second
)

var _ runtime.CopyScanner = (*Runtime)(nil)

// ScanCopy implements runtime.CopyScanner. A claim may be mountable on one node only, so while
// the sandbox runs, the scan runs in its container.
func (r *Runtime) ScanCopy(ctx context.Context, instance string, request io.Reader) (io.ReadCloser, error) {
	asked, err := io.ReadAll(request)
	if err != nil {
		return nil, err
	}
	found, err := r.current(ctx, instance)
	if err == nil && found.claim == nil {
		found, err = r.refresh(ctx, instance)
	}
	if err != nil {
		return nil, err
	} else if found.claim == nil {
		return nil, errGone
	}
	ctx, cancel := context.WithCancel(ctx)
	reply, w := io.Pipe()
	go func() { _ = w.CloseWithError(r.scan(ctx, instance, found.pod, asked, w)) }()
	return releasing{reply, cancel}, nil
}

// scan reads the claim of an instance, whose pod is p or nil.
func (r *Runtime) scan(ctx context.Context, instance string, p *object, request []byte, w io.Writer) error {
	if p != nil && !p.exited && !p.deleting {
		written, err := r.scanIn(ctx, p, request, w)
		if err == nil || written > 0 || r.awaitExit(ctx, p, statusLag) != nil {
			return err
		}
	} else if p != nil && r.awaitExit(ctx, p, r.patience.oldPod) != nil {
		return r.errOldPod(p)
	}
	rec, _ := r.records.get(instance)
	rec.Pod.Workspace = runtime.PodWorkspace{Size: 1}
	return r.withReader(ctx, instance, rec, func(reader *object) error {
		_, err := r.scanIn(ctx, reader, request, w)
		return err
	})
}

// awaitExit returns nil once nothing in p's sandbox can write.
func (r *Runtime) awaitExit(ctx context.Context, p *object, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return r.awaitPod(ctx, p, func(now *object) bool { return now.exited })
}

func (r *Runtime) scanIn(ctx context.Context, p *object, request []byte, w io.Writer) (written int64, err error) {
	agent, err := r.agentPath(ctx, p)
	if err != nil {
		return 0, err
	}
	s, err := r.api.exec(ctx, p.name, pod.SandboxContainer, []string{agent, scan.Command}, true, scanSilence)
	if err != nil {
		return 0, p.blameNode(err)
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()
	s.keepAlive(r.patience.ping)
	_, sendErr := s.Write(request)
	written, err = io.Copy(w, s)
	return written, errors.Join(err, sendErr)
}
