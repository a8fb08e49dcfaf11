package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sallyport/api"
	"sallyport/internal/errkind"
	"sallyport/internal/home"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/imageconfig"
	"sallyport/internal/runtime/kubernetes/podspec"
	"sallyport/internal/wait"
)

// Create implements runtime.Runtime.
func (r *Runtime) Create(ctx context.Context, p runtime.Plan, progress func(runtime.Progress)) (runtime.Image, error) {
	_, err := podspec.Build(p, r.specOptions())
	if err == nil {
		err = r.connect(ctx)
	}
	if err != nil {
		r.unmade.Store(p.Instance, true)
		return runtime.Image{}, err
	}
	for _, note := range podspec.Notes(p) {
		progress(runtime.Progress{Note: note})
	}
	if err := r.prepare(ctx, p); err != nil {
		return runtime.Image{}, err
	}
	if image, listed := imageconfig.Configured(p); listed {
		return image, r.startPod(ctx, p, podspec.Build, progress)
	}
	found, err := r.startUnlisted(ctx, p, progress)
	if err != nil {
		return runtime.Image{}, err
	}
	return r.image(ctx, p, found, progress)
}

// prepare makes what an instance needs before its first pod.
func (r *Runtime) prepare(ctx context.Context, p runtime.Plan) error {
	if err := r.records.put(p.Instance, recordOf(p)); err != nil {
		return err
	}
	if claim := podspec.Claim(p, r.specOptions()); claim != nil { // first, or the scheduler would put the pod off
		if _, err := r.post(ctx, claims, claim, new(corev1.PersistentVolumeClaim)); err != nil {
			return err
		}
	}
	return nil
}

func recordOf(p runtime.Plan) record {
	return record{
		ID: p.ID, Image: p.Image, Created: time.Now().UTC(), Used: !p.Unused,
		Pod: p.Pod, ProxyImage: p.ProxyImage, Keeps: podspec.KeepsWorkspace(p),
	}
}

// Start implements runtime.Runtime. The new pod has the claims of the old one, and no other file.
func (r *Runtime) Start(ctx context.Context, p runtime.Plan, progress func(runtime.Progress)) error {
	if err := r.connect(ctx); err != nil {
		return err
	}
	switch found, err := r.refresh(ctx, p.Instance); { // no earlier pod may be missed
	case err != nil:
		return err
	case r.isGone(p.Instance, found):
		return errGone
	case !podspec.KeepsWorkspace(p):
		return errkind.Invalid.Codef(api.CodeUnsupported, "a pod cannot start twice, and this one's workspace was on no claim; "+
			"remove the sandbox and make a new one, with sandbox.kubernetes.workspace if it is to keep its files")
	case podspec.Claim(p, r.specOptions()) != nil && (found.claim == nil || found.claim.deleting):
		return fmt.Errorf("its claim %s has been deleted, and its files with it; remove the sandbox", podspec.ClaimName(p.Instance))
	}
	if _, known := r.records.get(p.Instance); !known {
		if err := r.records.put(p.Instance, recordOf(p)); err != nil {
			return err
		}
	}
	if err := r.clearAway(ctx, p.Instance, progress); err != nil {
		return err
	}
	return r.startPod(ctx, p, podspec.Build, progress)
}

func (r *Runtime) specOptions() podspec.Options {
	return podspec.Options{HomeID: r.opts.HomeID, Home: r.opts.Home, Namespace: r.opts.Namespace, NoUserNamespaces: r.lacksUserNamespaces()}
}

type builder func(runtime.Plan, podspec.Options) (*corev1.Pod, error)

func (r *Runtime) startPod(ctx context.Context, p runtime.Plan, build builder, progress func(runtime.Progress)) error {
	options := r.specOptions()
	err := r.tryPod(ctx, p, build, options, progress)
	if !errors.Is(err, errNoUserNamespaces) {
		return err
	}
	progress(runtime.Progress{Note: "the node cannot give a pod a user namespace, so root in the sandbox is the node's root, with few capabilities; sandbox.kubernetes.host_users: false would refuse that"})
	r.noteNoUserNamespaces()
	if err := r.discardPod(ctx, p.Instance); err != nil {
		return err
	}
	options.NoUserNamespaces = true
	return r.tryPod(ctx, p, build, options, progress)
}

// discardPod makes way for another pod, without waiting for the node. It is for one in which no command has run.
func (r *Runtime) discardPod(ctx context.Context, instance string) error {
	if found, _ := r.mirror.look(instance); found.pod != nil {
		if err := r.delete(ctx, found.pod, 0); err != nil {
			return err
		}
	}
	return r.clearAway(ctx, instance, func(runtime.Progress) {})
}

func (r *Runtime) tryPod(ctx context.Context, p runtime.Plan, build builder, options podspec.Options, progress func(runtime.Progress)) error {
	sent, err := build(p, options)
	if err != nil {
		return err
	}
	mayFallBack := p.Pod.HostUsers == "" && !options.NoUserNamespaces
	var admitted corev1.Pod
	made, err := r.post(ctx, pods, sent, &admitted)
	switch {
	case err != nil && mayFallBack && podspec.LacksUserNamespaces(err.Error()):
		return errNoUserNamespaces
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%w; make it with 'kubectl create namespace %s', or set launcher.kubernetes.namespace", err, r.opts.Namespace)
	case err != nil:
		return err
	}
	r.records.edit(p.Instance, func(rec *record) { rec.Exit, rec.ExitOf, rec.Stopping, rec.Unlinked = nil, "", "", false })
	if made == nil || admitted.Labels[podspec.LabelHome] != r.opts.HomeID || made.instance != p.Instance {
		err = errors.New("the cluster's admission has changed the labels by which the launcher finds its pod")
		made = &object{resource: pods, name: admitted.Name, uid: admitted.UID, instance: p.Instance}
	} else {
		err = podspec.CheckAdmitted(sent, &admitted)
	}
	if err != nil { // what was added to it must not go on running, whatever the caller does next
		return errors.Join(err, r.delete(context.WithoutCancel(ctx), made, removeGrace))
	}
	if err := r.checkClaims(ctx, sent); err != nil {
		return err
	}
	return (&startup{Runtime: r, pod: made, progress: progress, mayFallBack: mayFallBack}).follow(ctx)
}

// checkClaims refuses a pod that would wait for a claim that the user has yet to make.
func (r *Runtime) checkClaims(ctx context.Context, p *corev1.Pod) error {
	for _, v := range p.Spec.Volumes {
		if v.PersistentVolumeClaim == nil || v.PersistentVolumeClaim.ClaimName == podspec.ClaimName(p.Labels[podspec.LabelInstance]) {
			continue
		}
		name := v.PersistentVolumeClaim.ClaimName
		if err := r.api.call(ctx, request{verb: "get", resource: claims, name: name}, &struct{}{}); apierrors.IsNotFound(err) {
			return errkind.Invalid.Errorf("the namespace %s has no claim named %s; make it, or name another", r.opts.Namespace, name)
		}
	}
	return nil
}

// post makes an object. Once it has been asked for, the answer is awaited even if ctx ends, so that Remove knows of it.
func (r *Runtime) post(ctx context.Context, resource string, sent, admitted any) (*object, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var reply json.RawMessage
	for pause := wait.FirstPause; ; pause *= 2 {
		err := r.api.call(context.WithoutCancel(ctx), request{verb: "create", resource: resource, body: sent}, &reply)
		if err == nil {
			break
		}
		// Objects that are made at once can collide in counting against the namespace's quota.
		if !apierrors.IsConflict(err) || pause > wait.MaxPause || !wait.Sleep(ctx, pause) {
			return nil, err
		}
	}
	var m manifest
	if err := errors.Join(json.Unmarshal(reply, &m), json.Unmarshal(reply, admitted)); err != nil {
		return nil, fmt.Errorf("cannot read the cluster's answer: %w", err)
	}
	made := trim(resource, &m)
	r.mirror.learn(made)
	return made, nil
}

// A pod that fails for want of a user namespace costs a second, so the home remembers that for a day.
const noUserNamespacesLife = 24 * time.Hour

func (r *Runtime) noUserNamespacesPath() string {
	return filepath.Join(r.records.dir, "no-user-namespaces")
}

func (r *Runtime) noteNoUserNamespaces() {
	_ = home.WriteFile(r.noUserNamespacesPath(), []byte(r.Endpoint())) // else the next pod finds out again
}

func (r *Runtime) lacksUserNamespaces() bool {
	info, err := os.Stat(r.noUserNamespacesPath())
	if err != nil || time.Since(info.ModTime()) > noUserNamespacesLife {
		return false
	}
	endpoint, _ := os.ReadFile(r.noUserNamespacesPath())
	return string(endpoint) == r.Endpoint()
}
