package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/podspec"
)

const (
	// maxUserPods bounds the pods of one start. It takes more than three only if nodes have different images under one name.
	maxUserPods = 6
	// statusDelay is how long a pod's status may take to tell that a container has ended.
	statusDelay   = 3 * time.Second
	maxUserAnswer = 32
)

var userAnswer = regexp.MustCompile(`^(\d{1,10}(?::\d{1,10})?)\n$`)

// startUnlisted starts the first pod of an image whose user only the node knows, and returns that user.
//
// The agent needs root. So a pod that starts as the image's user is kept if that is root, and is otherwise
// replaced by one that starts as root. A user is believed only of the very image that gave it.
func (r *Runtime) startUnlisted(ctx context.Context, p runtime.Plan, progress func(runtime.Progress)) (imageUser, error) {
	var asked imageUser
	asRoot := r.users.expectsOther(p.Image)
	for range maxUserPods {
		build := func(p runtime.Plan, o podspec.Options) (*corev1.Pod, error) {
			o.AsImageUser = !asRoot
			return podspec.Build(p, o)
		}
		now := imageUser{Image: p.Image}
		err := r.startPod(ctx, p, build, progress)
		if err == nil && !asRoot {
			now.User, err = r.askUser(ctx, p.Instance)
		}
		if err == nil {
			now.ID, err = r.reportedImageID(ctx, p.Instance)
		}
		switch {
		case err != nil:
			return now, err
		case !asRoot:
			asked = now
			if r.users.remember(now); now.User == pod.RootUser {
				return now, nil
			}
		case asked.User != "" && asked.ID == now.ID:
			return asked, nil
		default:
			if now.User = r.users.recall(p.Image, now.ID); now.User != "" {
				r.users.remember(now)
				return now, nil
			}
		}
		if err := r.discardPod(ctx, p.Instance); err != nil {
			return now, err
		}
		asRoot = !asRoot
	}
	return imageUser{}, fmt.Errorf("cannot learn the user of %s, since the nodes have different images of that name; "+
		"name it by its digest, or list it in sandbox.kubernetes.images", p.Image)
}

// askUser returns the user of a pod's sandbox container. The answer is hostile, though an image may name any user anyway.
func (r *Runtime) askUser(ctx context.Context, instance string) (string, error) {
	found, _ := r.mirror.look(instance)
	if found.pod == nil {
		return "", errNoPod
	}
	ctx, cancel := context.WithTimeout(ctx, r.patience.step)
	defer cancel()
	var answer shortAnswer
	agent, err := r.agentPath(ctx, found.pod)
	if err == nil {
		err = r.run(ctx, found.pod, pod.SandboxContainer, pod.UserArgs(agent), &answer)
	}
	if err == nil {
		if match := userAnswer.FindSubmatch(answer); match != nil {
			return string(match[1]), nil
		}
		err = errNoUser
	}
	if !errors.Is(err, errNoUser) { // an agent that has ended has the better explanation
		brief, cancel := context.WithTimeout(ctx, statusDelay)
		defer cancel()
		_ = r.awaitPod(brief, found.pod, func(now *object) bool { return now.exit != nil })
		if found, _ = r.mirror.look(instance); found.pod != nil && found.pod.exit != nil {
			return "", r.endedEarly(ctx, found.pod)
		}
	}
	return "", fmt.Errorf("cannot learn the image's user from its pod: %w; list the image in sandbox.kubernetes.images", err)
}

var errNoUser = errors.New("the answer is not a user")

// shortAnswer takes up to maxUserAnswer bytes.
type shortAnswer []byte

func (a *shortAnswer) Write(data []byte) (int, error) {
	if len(*a)+len(data) > maxUserAnswer {
		return 0, errNoUser
	}
	*a = append(*a, data...)
	return len(data), nil
}
