package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	k8sversion "k8s.io/apimachinery/pkg/version"

	"sallyport/internal/pod"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/podspec"
)

// This file and plainpod.go serve the doctor.

// Permission is some verbs on a resource of the core group.
type Permission struct {
	Resource string
	Verbs    []string
}

// needed is the least Role of a launcher, apart from its pull secrets.
var needed = []Permission{
	{pods, []string{"create", "get", "list", "watch", "patch", "delete"}},
	{podExec, []string{"get", "create"}},
	{podLog, []string{"get"}},
	{claims, []string{"create", "get", "list", "watch", "patch", "delete"}},
	{events, []string{"list", "watch"}},
}

// Version returns the API server's, such as "v1.34.3".
func (r *Runtime) Version(ctx context.Context) (string, error) {
	var info k8sversion.Info
	err := r.api.callPath(ctx, request{verb: "get", resource: "its version"}, "/version", &info)
	return oneLine(info.GitVersion), err
}

// Denied returns what a launcher needs in the namespace, and this user may not do.
func (r *Runtime) Denied(ctx context.Context) (denied []Permission, err error) {
	for _, p := range needed {
		resource, sub, _ := strings.Cut(p.Resource, "/")
		lacking := Permission{Resource: p.Resource}
		for _, verb := range p.Verbs {
			asked := map[string]any{"spec": map[string]any{"resourceAttributes": map[string]string{
				"namespace": r.opts.Namespace, "verb": verb, "resource": resource, "subresource": sub,
			}}}
			var review struct{ Status struct{ Allowed bool } }
			q := request{verb: "create", resource: "selfsubjectaccessreviews", body: asked}
			if err := r.api.callPath(ctx, q, "/apis/authorization.k8s.io/v1/"+q.resource, &review); err != nil {
				return nil, err
			}
			if !review.Status.Allowed {
				lacking.Verbs = append(lacking.Verbs, verb)
			}
		}
		if len(lacking.Verbs) > 0 {
			denied = append(denied, lacking)
		}
	}
	return denied, nil
}

// callPath is call for a path outside the namespace.
func (c *client) callPath(ctx context.Context, q request, path string, reply any) error {
	api, err := c.rest()
	if err != nil {
		return c.explain(ctx, q, err)
	}
	built := api.Verb(methods[q.verb]).AbsPath(path).Timeout(requestTimeout)
	if q.body != nil {
		body, _ := json.Marshal(q.body) // it holds only strings
		built.SetHeader("Content-Type", "application/json").Body(body)
	}
	return c.decode(ctx, q, built.Do(ctx), reply)
}

// DryRun reports whether the cluster would admit a plan's pod, and leave it as it is. It makes nothing.
func (r *Runtime) DryRun(ctx context.Context, p runtime.Plan) error {
	sent, err := podspec.Build(p, r.specOptions())
	if err != nil {
		return err
	}
	var admitted corev1.Pod
	if err := r.api.call(ctx, request{verb: "create", resource: pods, query: url.Values{"dryRun": {"All"}}, body: sent}, &admitted); err != nil {
		return err
	}
	return podspec.CheckAdmitted(sent, &admitted)
}

// LacksImage reports whether a pod failed to start for want of an image.
func LacksImage(err error) bool {
	o, ok := errors.AsType[obstacle](err)
	return ok && o.what == lacksImage
}

// RunInSandbox runs a command in a sandbox's container as 'kubectl exec' would, without its agent.
func (r *Runtime) RunInSandbox(ctx context.Context, instance string, command []string) error {
	found, err := r.current(ctx, instance)
	if err != nil {
		return err
	} else if found.pod == nil {
		return errNoPod
	}
	return r.run(ctx, found.pod, pod.SandboxContainer, command, io.Discard)
}
