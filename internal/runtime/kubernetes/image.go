package kubernetes

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/imageconfig"
)

// image returns the settings of the unlisted image that a pod has just started from.
func (r *Runtime) image(ctx context.Context, p runtime.Plan, found imageUser, progress func(runtime.Progress)) (runtime.Image, error) {
	image, note, err := r.images.Find(ctx, p, found.ID, r.pullSecret)
	image.User = withGroupOf(image.User, found.User)
	if note != "" {
		progress(runtime.Progress{Note: note})
	}
	return image, err
}

// withGroupOf returns the user that a node has told, or "" for root. A kubelet drops the group
// of an image's USER, so that is taken from what the registry has declared, if anything.
func withGroupOf(declared, told string) string {
	if _, group, _ := strings.Cut(declared, ":"); group != "" {
		uid, _, _ := strings.Cut(told, ":")
		return uid + ":" + group
	}
	if told == pod.RootUser {
		return ""
	}
	return told
}

// ImageID implements runtime.Runtime. An image that was loaded straight onto the nodes has no
// digest that another pod could ask for, and is known by its name.
func (r *Runtime) ImageID(ctx context.Context, instance string) (string, error) {
	found, err := r.current(ctx, instance)
	if err != nil || found.pod == nil {
		return "", cmp.Or(err, errNoPod)
	}
	id, err := r.reportedImageID(ctx, instance)
	if !imageconfig.WasPulled(id) {
		return found.pod.described.Image, err
	}
	return strings.TrimPrefix(id, "docker-pullable://"), nil
}

// reportedImageID waits for the pod's status, which follows its start by up to a second.
func (r *Runtime) reportedImageID(ctx context.Context, instance string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, r.patience.step)
	defer cancel()
	for {
		found, changed := r.mirror.look(instance)
		switch p := found.pod; {
		case p == nil:
			return "", errNoPod
		case p.imageID != "" || p.started || p.exit != nil:
			return p.imageID, nil
		}
		if err := r.await(ctx, changed); err != nil {
			return "", err
		}
	}
}

func (r *Runtime) pullSecret(ctx context.Context, name string) (*corev1.Secret, error) {
	secret := new(corev1.Secret)
	return secret, r.api.call(ctx, request{verb: "get", resource: secrets, name: name}, secret)
}
