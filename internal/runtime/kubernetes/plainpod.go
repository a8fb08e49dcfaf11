package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/podspec"
	"sallyport/internal/wait"
)

const (
	// plainLife ends a plain pod whose doctor was killed.
	plainLife = 15 * time.Minute
	plainPoll = 100 * time.Millisecond
	nobody    = 65532

	// OwnAddress stands for a plain pod's address in its arguments.
	OwnAddress = "$(POD_IP)"
)

// ErrNoNode is wrapped by the error for a plain pod that no node will take at the moment.
var ErrNoNode = errors.New("no node takes the pod")

// Plain describes a pod that runs egress-proxy with no wall around it, and with no privilege.
type Plain struct {
	// Like gives the image, and what the pod template says of scheduling and pulling.
	Like runtime.Plan
	Args []string
	// AsSandbox gives it a sandbox's labels, so that the same network policies apply.
	AsSandbox bool
	// OnHost puts it in its node's network namespace.
	OnHost bool
	// Resolver, if valid, is the only DNS server that it knows.
	Resolver netip.Addr
}

// PlainPod is a Plain that has a node.
type PlainPod struct {
	api        *client
	name       string
	Node       string
	IPv4, IPv6 netip.Addr // once it has started
}

// PlacePlain makes the pod, and returns once it has a node. Purge removes it.
func (r *Runtime) PlacePlain(ctx context.Context, wanted Plain) (*PlainPod, error) {
	sent, err := r.buildPlain(wanted)
	if err != nil {
		return nil, err
	}
	p := &PlainPod{api: r.api, name: sent.Name}
	if err := r.api.call(context.WithoutCancel(ctx), request{verb: "create", resource: pods, body: sent}, &struct{}{}); err != nil {
		return nil, err
	}
	err = p.poll(ctx, func(m *manifest) (bool, error) {
		if c := condition(m, corev1.PodScheduled); c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			// It goes at once, before an autoscaler makes a node for it.
			return false, errors.Join(fmt.Errorf("%w: %s", ErrNoNode, oneLine(c.Message)), r.api.purge(ctx, pods, p.name))
		}
		p.Node = m.Spec.NodeName
		return p.Node != "", nil
	})
	return p, err
}

func (r *Runtime) buildPlain(wanted Plain) (*corev1.Pod, error) {
	plan := wanted.Like
	plan.Instance = runtime.NewInstance()
	made, err := podspec.Build(plan, podspec.Options{HomeID: r.opts.HomeID, Namespace: r.opts.Namespace, NoUserNamespaces: true})
	if err != nil {
		return nil, err
	}
	delete(made.Labels, podspec.LabelInstance) // so the runtime takes no notice of it
	if !wanted.AsSandbox {
		delete(made.Labels, podspec.LabelManagedBy)
	}
	s, keeper := &made.Spec, made.Spec.InitContainers[0]
	s.Containers = []corev1.Container{{
		Name: plan.ID, Image: keeper.Image, ImagePullPolicy: keeper.ImagePullPolicy, Resources: keeper.Resources,
		Command: append([]string{pod.ProxyProgram}, wanted.Args...),
		Env:     []corev1.EnvVar{{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}},
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(nobody)), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}}
	s.InitContainers, s.Volumes, s.HostUsers, s.Hostname = nil, nil, nil, ""
	s.ActiveDeadlineSeconds, s.TerminationGracePeriodSeconds = new(int64(plainLife.Seconds())), new(int64(removeGrace))
	if s.HostNetwork = wanted.OnHost; wanted.OnHost {
		s.SecurityContext.Sysctls = nil
	}
	if wanted.Resolver.IsValid() {
		s.DNSPolicy, s.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{wanted.Resolver.String()}}
	}
	return made, nil
}

func (p *PlainPod) poll(ctx context.Context, done func(*manifest) (bool, error)) error {
	for {
		var m manifest
		if err := p.api.call(ctx, request{verb: "get", resource: pods, name: p.name}, &m); err != nil {
			return err
		}
		if ok, err := done(&m); ok || err != nil {
			return err
		}
		if !wait.Sleep(ctx, plainPoll) {
			return fmt.Errorf("the pod %s has not started: %w", p.name, ctx.Err())
		}
	}
}

// AwaitStart returns once its program has started.
func (p *PlainPod) AwaitStart(ctx context.Context) error {
	return p.poll(ctx, func(m *manifest) (bool, error) {
		for _, ip := range m.Status.PodIPs {
			if addr, _ := netip.ParseAddr(ip.IP); addr.Is4() {
				p.IPv4 = addr
			} else {
				p.IPv6 = addr
			}
		}
		for _, c := range m.Status.ContainerStatuses {
			if c.State.Terminated != nil || c.State.Running != nil && len(m.Status.PodIPs) > 0 {
				return true, nil
			}
			c.Name = pod.KeeperContainer // whose image it has
			if o := obstacleOfStatus(m, c); o.kind == fatal || o.what == lacksImage {
				return false, o
			}
		}
		if m.Status.Phase == corev1.PodFailed {
			return false, fmt.Errorf("the pod %s has failed: %s", p.name, oneLine(m.Status.Message))
		}
		return false, nil
	})
}

// Output returns the end of what it has printed.
func (p *PlainPod) Output(ctx context.Context) (string, error) {
	built, err := p.api.build(request{verb: "get", resource: podLog, name: p.name, query: url.Values{"tailLines": {"10"}}})
	if err != nil {
		return "", err
	}
	output, err := built.DoRaw(ctx)
	return string(output), p.api.explain(ctx, request{verb: "get", resource: podLog}, err)
}

// Purge deletes every pod and claim that has this home's label, and returns once they have gone.
func (r *Runtime) Purge(ctx context.Context) error {
	for {
		var deletions errgroup.Group
		var left string
		for _, resource := range []string{pods, claims} {
			var list metav1.PartialObjectMetadataList
			if err := r.api.call(ctx, request{verb: "list", resource: resource, query: url.Values{"labelSelector": {r.selector("")}}}, &list); err != nil {
				return errors.Join(err, deletions.Wait())
			}
			for _, item := range list.Items {
				if left = item.Name; item.DeletionTimestamp == nil {
					deletions.Go(func() error { return r.api.purge(ctx, resource, item.Name) })
				}
			}
		}
		if err := deletions.Wait(); err != nil || left == "" {
			return err
		}
		if !wait.Sleep(ctx, plainPoll) {
			return fmt.Errorf("%s is still being deleted", left)
		}
	}
}

func (c *client) purge(ctx context.Context, resource, name string) error {
	err := c.call(ctx, request{verb: "delete", resource: resource, name: name, body: metav1.DeleteOptions{GracePeriodSeconds: new(int64(removeGrace))}}, &struct{}{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// OnNode returns a valid pod template that admits only that one of its nodes.
func OnNode(template, node string) string {
	return narrowNodes(template, corev1.NodeSelectorOpIn, node)
}

// OffNode returns a valid pod template without that node.
func OffNode(template, node string) string {
	return narrowNodes(template, corev1.NodeSelectorOpNotIn, node)
}

func narrowNodes(template string, operator corev1.NodeSelectorOperator, node string) string {
	var t struct {
		Metadata json.RawMessage            `json:"metadata,omitempty"`
		Spec     map[string]json.RawMessage `json:"spec"`
	}
	var affinity corev1.Affinity
	_ = json.Unmarshal([]byte(template), &t) // either may be empty
	_ = json.Unmarshal(t.Spec["affinity"], &affinity)
	if t.Spec == nil {
		t.Spec = map[string]json.RawMessage{}
	}

	nodes := cmp.Or(affinity.NodeAffinity, new(corev1.NodeAffinity))
	required := cmp.Or(nodes.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}})
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: operator, Values: []string{node}})
	}
	nodes.RequiredDuringSchedulingIgnoredDuringExecution = required
	// Rules about other pods would set the doctor's own against each other.
	t.Spec["affinity"], _ = json.Marshal(corev1.Affinity{NodeAffinity: nodes})
	delete(t.Spec, "topologySpreadConstraints")
	narrowed, _ := json.Marshal(t)
	return string(narrowed)
}
