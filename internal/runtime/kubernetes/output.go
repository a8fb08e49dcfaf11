package kubernetes

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"sallyport/internal/errkind"
	"sallyport/internal/pod"
	"sallyport/internal/runtime"
)

const (
	lastLines = 20
	// lastBytes bounds those lines, whose length the sandbox chooses.
	lastBytes = 16 << 10
)

// Output implements runtime.Runtime. The kubelet bounds what is kept, which is of the present pod alone.
func (r *Runtime) Output(ctx context.Context, instance string, part runtime.OutputPart, w io.Writer) error {
	found, err := r.current(ctx, instance)
	if err != nil {
		return err
	}
	p := found.pod
	if r.isGone(instance, found) {
		return errGone
	} else if p == nil {
		return errkind.NotFound.Errorf("the sandbox's pod has been deleted, and its output with it")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Until its status says that the container runs, which Create does not wait for, the kubelet gives no log.
	if err := r.awaitPod(ctx, p, func(now *object) bool { return now.started || now.exit != nil }); err != nil {
		return err
	}
	query := url.Values{"container": {pod.SandboxContainer}, "follow": {strconv.FormatBool(part.Follow)}}
	if part.Lines > 0 {
		query.Set("tailLines", strconv.Itoa(part.Lines))
	}
	go func() { // a node that is cut off ends nothing
		_ = r.awaitPod(ctx, p, func(now *object) bool { return !now.silent })
		_ = r.awaitPod(ctx, p, func(now *object) bool {
			if now.silent {
				cancel(errkind.Unavailable.Errorf("the node %s is not answering", now.node))
			}
			return now.silent
		})
	}()
	if err := r.copyLog(ctx, p, query, w); err != nil {
		if cause := context.Cause(ctx); errors.Is(cause, errkind.Unavailable) {
			return cause
		}
		return p.blameNode(err)
	}
	return nil
}

// awaitPod returns once done holds for p, or p has gone.
func (r *Runtime) awaitPod(ctx context.Context, p *object, done func(now *object) bool) error {
	for {
		found, changed := r.mirror.look(p.instance)
		if found.pod == nil || !found.pod.is(p) || done(found.pod) {
			return nil
		}
		if err := r.await(ctx, changed); err != nil {
			return err
		}
	}
}

func (r *Runtime) copyLog(ctx context.Context, p *object, query url.Values, w io.Writer) error {
	body, err := r.api.open(ctx, request{verb: "get", resource: podLog, name: p.name, query: query})
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(w, body)
	return err
}

// LastOutput implements runtime.Runtime.
func (r *Runtime) LastOutput(ctx context.Context, instance string) (ofSandbox, ofSidecar string) {
	found, _ := r.current(ctx, instance) // the caller already has an error to report
	if found.pod == nil {
		return "", ""
	}
	var both sync.WaitGroup
	both.Go(func() { ofSidecar = r.lastOutput(ctx, found.pod, pod.KeeperContainer) })
	_ = r.awaitPod(ctx, found.pod, func(now *object) bool { return now.started || now.exit != nil })
	ofSandbox = r.lastOutput(ctx, found.pod, pod.SandboxContainer)
	both.Wait()
	return ofSandbox, ofSidecar
}

func (r *Runtime) lastOutput(ctx context.Context, p *object, container string) string {
	var output strings.Builder
	_ = r.copyLog(ctx, p, url.Values{"container": {container}, "tailLines": {strconv.Itoa(lastLines)}, "limitBytes": {strconv.Itoa(lastBytes)}}, &output)
	return output.String()
}
