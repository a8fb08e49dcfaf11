// Package imageconfig finds an image's entrypoint, command, user and working directory, which
// a cluster does not tell. It takes them from the plan, or else from the image's registry.
package imageconfig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/distribution/reference"
	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/runtime"
	"sallyport/internal/text"
)

const (
	timeout = 10 * time.Second
	// An answer is for a digest, and never goes stale. A timeout, and any failure for an image that was
	// loaded, is kept this long, so that a registry that is out of reach does not delay every start.
	failureLife = time.Minute
	maxAnswers  = 256
)

// SecretGetter reads a pull secret of the pod's namespace.
type SecretGetter func(ctx context.Context, name string) (*corev1.Secret, error)

// Finder remembers what registries have said. Its zero value is ready to use.
type Finder struct {
	flights singleflight.Group
	mu      sync.Mutex
	answers map[string]answer
}

type answer struct {
	image runtime.Image
	err   error
	at    time.Time
}

// Configured returns the settings that the plan has for its image, if any.
func Configured(p runtime.Plan) (runtime.Image, bool) {
	for _, s := range slices.Backward(p.Pod.Images) {
		if sameImage(s.Name, p.Image) {
			return runtime.Image{Entrypoint: s.Entrypoint, Cmd: s.Command, User: s.User, WorkingDir: s.WorkingDir}, true
		}
	}
	return runtime.Image{}, false
}

// Find asks the registry of the plan's image for the digest in imageID, which is from the status of a
// container that has started. So a tag that has moved, or a stranger's image under the name of one that
// was loaded onto the node, cannot give wrong settings.
//
// If they cannot be learnt, the image counts as having none, and the note says so. But a registry that is only
// busy is an error, since the sandbox would keep the wrong settings for life.
func (f *Finder) Find(ctx context.Context, p runtime.Plan, imageID string, secrets SecretGetter) (image runtime.Image, note string, err error) {
	q, err := questionFor(p, imageID)
	if err == nil {
		image, err = f.ask(ctx, q, secrets)
	}
	if err == nil || ctx.Err() != nil {
		return image, "", ctx.Err()
	}
	if status, ok := errors.AsType[statusError](err); ok && q.pulled && status.passing() {
		return runtime.Image{}, "", fmt.Errorf("cannot learn the entrypoint and command of %s (%w); try again, or list it in sandbox.kubernetes.images", p.Image, err)
	}
	return runtime.Image{}, fmt.Sprintf("cannot learn the entrypoint and command of %s (%s), so it has none; to give it some, list it in sandbox.kubernetes.images",
		p.Image, text.Plain(text.Clip(err.Error(), 300))), nil
}

// sameImage lets debian and docker.io/library/debian:latest be one.
func sameImage(a, b string) bool {
	first, err1 := reference.ParseDockerRef(a)
	second, err2 := reference.ParseDockerRef(b)
	return a == b || errors.Join(err1, err2) == nil && first.String() == second.String()
}

// ask makes one request for all who want the same answer, which outlasts any one of them.
func (f *Finder) ask(ctx context.Context, q question, secrets SecretGetter) (runtime.Image, error) {
	key := fmt.Sprint(q)
	flight := f.flights.DoChan(key, func() (any, error) {
		a, known := f.recall(key)
		if !known {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
			defer cancel()
			a.image, a.err = q.ask(ctx, secrets)
			if a.err == nil || !q.pulled || ctx.Err() != nil {
				f.remember(key, a)
			}
		}
		return a.image, a.err
	})
	select {
	case result := <-flight:
		return result.Val.(runtime.Image), result.Err
	case <-ctx.Done():
		return runtime.Image{}, ctx.Err()
	}
}

func (f *Finder) recall(key string) (answer, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	a, ok := f.answers[key]
	return a, ok && (a.err == nil || time.Since(a.at) < failureLife)
}

func (f *Finder) remember(key string, a answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.answers == nil || len(f.answers) >= maxAnswers {
		f.answers = map[string]answer{}
	}
	a.at = time.Now()
	f.answers[key] = a
}
