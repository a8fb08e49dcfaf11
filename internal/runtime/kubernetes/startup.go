package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/podspec"
)

// quietStart is how long a start may take before its troubles are shown. Most pass sooner.
const quietStart = 2 * time.Second

var errNoUserNamespaces = errors.New("the cluster has no user namespaces")

// startup follows one pod until its sandbox's container runs.
type startup struct {
	*Runtime
	pod      *object
	progress func(runtime.Progress)
	// mayFallBack means that the pod asks for a user namespace, and can do without.
	mayFallBack bool

	told    obstacle // by the latest event that tells of one
	current obstacle
	since   time.Time // of current's kind and subject, or of the latest step
	shown   string
}

func (s *startup) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events := make(chan *corev1.Event)
	go s.watchEvents(ctx, events)
	s.since = time.Now()
	quiet := time.After(quietStart)
	for {
		found, changed := s.mirror.look(s.pod.instance)
		if done, err := s.judge(ctx, found); done {
			return err
		}
		if quiet == nil || s.current.kind == slow {
			s.show()
		}
		select {
		case <-changed:
		case <-quiet:
			quiet = nil
		case e := <-events:
			// The status says so only after the kubelet's next look at its containers, a second later.
			if e.Reason == "Started" && containerOf(e) == pod.SandboxContainer {
				return nil
			}
			if told := obstacleOfEvent(e); told.kind != noObstacle {
				s.told = told
			} else if e.Type == corev1.EventTypeNormal && e.Reason != "NotTriggerScaleUp" {
				s.told, s.since = obstacle{}, time.Now()
			}
		case <-time.After(time.Until(s.since.Add(s.limit()))):
			return s.timedOut(found.pod)
		case <-ctx.Done():
			return ctx.Err()
		case <-s.life.Done():
			return errClosed
		}
	}
}

func (s *startup) judge(ctx context.Context, found parts) (done bool, err error) {
	p := found.pod
	if p == nil || !p.is(s.pod) {
		if p = found.last; p == nil || !p.is(s.pod) || p.exit == nil {
			return true, fmt.Errorf("the pod %s was deleted while it started", s.pod.name)
		}
	}
	now := p.obstacle
	if now.kind == noObstacle || now.kind == passing && s.told.kind > passing {
		now = s.told
	}
	if now.what != s.current.what {
		s.since = time.Now()
	}
	s.current = now
	said := now.said
	if p.exit != nil {
		said = p.exit.Detail
	}
	switch unmapped := !p.started && now.what != lacksImage && podspec.LacksUserNamespaces(said); {
	case p.exit == nil && p.started:
		return true, nil
	// Once the keeper has run, the message is about the sandbox's container, and can quote its image. A pull's quotes a registry.
	case unmapped && s.mayFallBack && !p.keeperRan:
		return true, errNoUserNamespaces
	case unmapped:
		return true, fmt.Errorf("the pod cannot have a user namespace: %s; to do without, set sandbox.kubernetes.host_users to true", said)
	case p.exit != nil:
		return true, s.endedEarly(ctx, p)
	case now.kind == fatal:
		return true, now
	}
	return false, nil
}

func (r *Runtime) endedEarly(ctx context.Context, p *object) error {
	if p.exit.Cause != "" {
		return fmt.Errorf("the pod %s did not start: %s", p.name, p.exit.Detail)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return fmt.Errorf("the sandbox's agent ended at once with code %d: %s", p.exit.Code, oneLine(r.lastOutput(ctx, p, pod.SandboxContainer)))
}

func (s *startup) limit() time.Duration {
	return map[obstacleKind]time.Duration{noObstacle: s.patience.step, passing: s.patience.trouble, slow: s.patience.slow}[s.current.kind]
}

func (s *startup) show() {
	if note := "the pod " + s.current.what + ": " + s.current.said; s.current.kind != noObstacle && note != s.shown {
		s.shown = note
		s.progress(runtime.Progress{Note: note})
	}
}

func (s *startup) timedOut(p *object) error {
	if err := s.mirror.trouble(); err != nil {
		return err
	}
	if s.current.kind != noObstacle {
		return fmt.Errorf("after %v, %w", s.limit(), s.current)
	}
	return fmt.Errorf("the pod %s has got no further for %v; check the node %s", p.name, s.limit(), cmp.Or(p.node, "that should take it, and the scheduler"))
}

// watchEvents sends the pod's events, the earlier ones first. A start can do without them.
func (s *startup) watchEvents(ctx context.Context, to chan<- *corev1.Event) {
	body, err := s.api.open(ctx, request{verb: "watch", resource: events, query: url.Values{
		"fieldSelector": {"involvedObject.uid=" + string(s.pod.uid)}, "watch": {"true"},
	}})
	if err == nil {
		defer body.Close()
		err = readEvents(body, func(kind string, e *corev1.Event) {
			if kind == "ADDED" || kind == "MODIFIED" {
				select {
				case to <- e:
				case <-ctx.Done():
				}
			}
		})
	}
	if err != nil && ctx.Err() == nil {
		slog.Warn("a pod's start is followed without its events", "pod", s.pod.name, "error", err)
	}
}
