package kubernetes

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"sallyport/internal/errkind"
	"sallyport/internal/text"
	"sallyport/internal/version"
)

// The resources, all of the core group.
const (
	pods    = "pods"
	podExec = "pods/exec"
	podLog  = "pods/log"
	claims  = "persistentvolumeclaims"
	events  = "events"
	secrets = "secrets"
)

const (
	// requestTimeout leaves room for an authentication plugin, and for admission webhooks.
	requestTimeout = 30 * time.Second
	maxMessage     = 1000
)

var errClosed = errkind.Unavailable.Errorf("the connection to the cluster has been closed")

// client makes requests in one namespace. It has no scheme of Kubernetes' types, which would
// slow the start of every command, and reads replies as plain JSON.
type client struct {
	life      context.Context
	config    *rest.Config
	namespace string
	// These are made on first use, since that reads certificates.
	rest    func() (*rest.RESTClient, error)
	tls     func() (*tls.Config, error) // of every exec
	streams sync.Map                    // the set of open *stream
}

func newClient(life context.Context, config *rest.Config, namespace string) *client {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.ContentType, config.UserAgent = "application/json", "sallyport/"+version.Version
	config.QPS, config.Timeout = -1, 0 // the server has its own limits, and each request its own time
	config.WarningHandler = rest.NoWarnings{}
	c := &client{life: life, config: config, namespace: namespace}
	c.tls = sync.OnceValues(func() (*tls.Config, error) { return rest.TLSConfigFor(config) })
	c.rest = sync.OnceValues(func() (*rest.RESTClient, error) {
		scheme := k8sruntime.NewScheme()
		scheme.AddUnversionedTypes(corev1.SchemeGroupVersion, &metav1.Status{})
		config := rest.CopyConfig(config)
		config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		return rest.RESTClientFor(config)
	})
	return c
}

func (c *client) close() {
	for s := range c.streams.Range {
		_ = s.(*stream).Close() // its user learns from the next Read or Write
	}
}

// request is one call of the API. Its verb and resource are as RBAC names them.
type request struct {
	verb, resource, name string
	query                url.Values
	body                 any
}

var methods = map[string]string{
	"get": http.MethodGet, "list": http.MethodGet, "watch": http.MethodGet,
	"create": http.MethodPost, "patch": http.MethodPatch, "delete": http.MethodDelete,
}

func (c *client) build(q request) (*rest.Request, error) {
	if c.life.Err() != nil {
		return nil, errClosed
	}
	api, err := c.rest()
	if err != nil {
		return nil, fmt.Errorf("cannot use the credentials for the cluster at %s: %w", c.config.Host, err)
	}
	resource, sub, hasSub := strings.Cut(q.resource, "/")
	built := api.Verb(methods[q.verb]).Namespace(c.namespace).Resource(resource)
	if q.name != "" {
		built.Name(q.name)
	}
	if hasSub {
		built.SubResource(sub)
	}
	for key, values := range q.query {
		for _, value := range values {
			built.Param(key, value)
		}
	}
	if q.body == nil {
		return built, nil
	}
	contentType := "application/json"
	if q.verb == "patch" {
		contentType = string(types.MergePatchType)
	}
	body, err := json.Marshal(q.body)
	return built.SetHeader("Content-Type", contentType).Body(body), err
}

// call decodes the answer to q into reply.
func (c *client) call(ctx context.Context, q request, reply any) error {
	built, err := c.build(q)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	return c.decode(ctx, q, built.Do(limited), reply)
}

// decode puts the result of q into reply, or explains its failure.
func (c *client) decode(ctx context.Context, q request, result rest.Result, reply any) error {
	if err := result.Error(); err != nil {
		return c.explain(ctx, q, err)
	}
	body, _ := result.Raw()
	return c.explain(ctx, q, json.Unmarshal(body, reply))
}

// open returns the answer to q as it comes, for as long as ctx lasts.
func (c *client) open(ctx context.Context, q request) (io.ReadCloser, error) {
	built, err := c.build(q)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.life, cancel)
	release := func() { stop(); cancel() }
	timer := time.AfterFunc(requestTimeout, cancel)
	body, err := built.Stream(limited)
	if !timer.Stop() && err != nil {
		err = context.DeadlineExceeded
	}
	if err != nil {
		release()
		return nil, c.explain(ctx, q, err)
	}
	return releasing{body, release}, nil
}

type releasing struct {
	io.ReadCloser
	release func()
}

func (r releasing) Close() error {
	defer r.release()
	return r.ReadCloser.Close()
}

// refusal is an answer of the API server in our words. The functions of apierrors see through it.
type refusal struct {
	message string
	status  error
}

func (e refusal) Error() string { return e.message }
func (e refusal) Unwrap() error { return e.status }

// explain words the failure of q. The result never matches errkind.Gone.
func (c *client) explain(ctx context.Context, q request, err error) error {
	var status *apierrors.StatusError
	switch {
	case err == nil:
		return nil
	case c.life.Err() != nil:
		return errClosed
	case ctx.Err() != nil:
		return fmt.Errorf("the cluster at %s has not answered: %w", c.config.Host, ctx.Err())
	case errors.Is(err, context.DeadlineExceeded):
		return errkind.Unavailable.Errorf("the cluster at %s has not answered within %v", c.config.Host, requestTimeout)
	case !errors.As(err, &status):
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return errkind.Unavailable.Errorf("cannot reach the cluster at %s: %s", c.config.Host, oneLine(err.Error()))
	}
	said := oneLine(status.Error())
	switch {
	case apierrors.IsUnauthorized(err):
		return refusal{fmt.Sprintf("the cluster at %s does not accept your credentials; log in to it again", c.config.Host), status}
	case apierrors.IsForbidden(err) && strings.Contains(said, " in API group "): // as only authorization words it
		verb := "the verb " + q.verb
		if q.resource == podExec { // which of them is asked for depends on the cluster's version
			verb = "the verbs get and create"
		}
		return refusal{fmt.Sprintf("the launcher needs %s on %s in the namespace %s; add that to its Role (%s)", verb, q.resource, c.namespace, said), status}
	case status.ErrStatus.Code >= http.StatusInternalServerError, apierrors.IsTooManyRequests(err):
		return errkind.Unavailable.Errorf("%w", refusal{fmt.Sprintf("the cluster cannot %s %s: %s", q.verb, q.resource, said), status})
	}
	return refusal{fmt.Sprintf("the cluster refuses to %s %s: %s", q.verb, q.resource, said), status}
}

// oneLine makes the cluster's text safe to show.
func oneLine(s string) string {
	return text.Clip(text.Plain(strings.Join(strings.Fields(s), " ")), maxMessage)
}
