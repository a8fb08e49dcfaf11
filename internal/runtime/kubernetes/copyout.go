package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/agentproto"
	"sallyport/internal/control"
	"sallyport/internal/errkind"
	"sallyport/internal/pod"
	"sallyport/internal/proxyconf"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/podspec"
	"sallyport/internal/runtime/mount"
	"sallyport/internal/version"
)

// CopyOut implements runtime.Runtime. It runs the agent's program in the pod, since the image may have no tar.
func (r *Runtime) CopyOut(ctx context.Context, instance, source string, w io.Writer) error {
	found, err := r.current(ctx, instance)
	rec, known := r.records.get(instance)
	switch p := found.pod; {
	case err != nil:
		return err
	case p != nil && !p.exited && !p.deleting:
		return r.pack(ctx, p, source, w)
	case p == nil && found.claim == nil && !known:
		return errGone
	case found.claim == nil && rec.Pod.Workspace.Claim == "":
		return errkind.NotFound.Errorf("the sandbox's pod has ended, and its files with it, except those on claims that it mounted")
	case !mount.Within(source, agentproto.DefaultWorkspace):
		return errkind.NotFound.Errorf("the sandbox's pod has ended, and only %s is left", agentproto.DefaultWorkspace)
	case found.claim != nil:
		rec.Pod.Workspace = runtime.PodWorkspace{Size: 1}
	}
	return r.withReader(ctx, instance, rec, func(reader *object) error { return r.pack(ctx, reader, source, w) })
}

// agentPath returns where a pod's sandbox has its agent.
func (r *Runtime) agentPath(ctx context.Context, p *object) (string, error) {
	var whole corev1.Pod
	if err := r.api.call(ctx, request{verb: "get", resource: pods, name: p.name}, &whole); err != nil {
		return "", err
	}
	if len(whole.Spec.Containers) == 0 || len(whole.Spec.Containers[0].Command) == 0 {
		return "", fmt.Errorf("the pod %s has no agent", p.name)
	}
	return whole.Spec.Containers[0].Command[0], nil
}

func (r *Runtime) pack(ctx context.Context, p *object, source string, w io.Writer) error {
	agent, err := r.agentPath(ctx, p)
	if err != nil {
		return err
	}
	err = r.run(ctx, p, pod.SandboxContainer, pod.PackArgs(agent, source), w)
	if failed, ok := errors.AsType[commandError](err); ok && failed.code == pod.PackMissing {
		return errkind.NotFound.Errorf("the sandbox has no %.200q", source)
	} else if err != nil {
		return fmt.Errorf("cannot read %.200q: %w", source, err)
	}
	return nil
}

// withReader reaches an instance's workspace through a pod of our own image, whose agent never gets a
// command and whose proxy never gets a policy. That is an unused instance, so after a crash the sweep removes it.
func (r *Runtime) withReader(ctx context.Context, instance string, rec record, use func(*object) error) error {
	reader := runtime.NewInstance()
	r.readers.Store(reader, true)
	defer r.readers.Delete(reader)
	defer func() {
		found, _ := r.mirror.look(reader)
		for _, p := range found.all {
			_ = r.delete(context.WithoutCancel(ctx), p, removeGrace) // else the sweep does
		}
	}()
	plan := runtime.Plan{
		ID: "read", Instance: reader, NamePrefix: "sallyport", Unused: true, Pod: rec.Pod,
		Image: cmp.Or(rec.ProxyImage, version.ProxyImage()), ProxyImage: rec.ProxyImage, SidecarArgs: control.WiringFor(proxyconf.Settings{}).Args(), AgentArgs: agentproto.Args(rand.Text()),
		Resources: runtime.Resources{Memory: 2 << 30, CPUs: 1},
	}
	build := func(p runtime.Plan, o podspec.Options) (*corev1.Pod, error) {
		name := podspec.PodName(p)
		p.Instance = instance // whose claim it is
		made, err := podspec.Build(p, o)
		if err != nil {
			return nil, err
		}
		made.Name, made.Labels[podspec.LabelInstance] = name, reader
		for i, m := range made.Spec.Containers[0].VolumeMounts {
			made.Spec.Containers[0].VolumeMounts[i].ReadOnly = m.ReadOnly || m.MountPath == agentproto.DefaultWorkspace
		}
		return made, nil
	}
	if err := r.startPod(ctx, plan, build, func(runtime.Progress) {}); err != nil {
		return fmt.Errorf("cannot start a pod to read the sandbox's workspace: %w", err)
	}
	found, _ := r.mirror.look(reader)
	if found.pod == nil {
		return errNoPod
	}
	return use(found.pod)
}
