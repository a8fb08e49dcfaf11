// Package kubernetes runs each sandbox as one pod, which package podspec describes.
//
// One watch of this home's pods and claims answers every question about them, and the control
// stream is an exec in the keeper's container. A pod cannot start twice, so a stopped sandbox may
// have none: a record in the home then says that it exists, and how it ended.
package kubernetes

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/runtime/kubernetes/imageconfig"
	"sallyport/internal/runtime/kubernetes/podspec"
)

// client-go would write to stderr, which may be the user's terminal. What matters comes back as an error.
func init() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }

// Options configures a Runtime.
type Options struct {
	REST      *rest.Config
	Namespace string
	// HomeID tells this home's pods from those of others in the same namespace.
	HomeID string
	// Home is the launcher's state directory.
	Home string
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	opts     Options
	api      *client
	mirror   mirror
	records  records
	patience patience
	images   imageconfig.Finder
	users    knownUsers

	life       context.Context // ends with Close
	end        context.CancelFunc
	connecting singleflight.Group
	connected  atomic.Bool
	unmade     sync.Map // the set of instances whose Create failed before it asked for anything
	readers    sync.Map // the set of instances that CopyOut has made for itself
}

var _ runtime.Runtime = (*Runtime)(nil)

// New returns a Runtime without contacting the cluster.
func New(o Options) *Runtime {
	r := &Runtime{opts: o, patience: defaultPatience}
	r.life, r.end = context.WithCancel(context.Background())
	r.api = newClient(r.life, o.REST, o.Namespace)
	r.records.open(o.Home, r.Endpoint())
	r.users.path = filepath.Join(r.records.dir, "image-users")
	r.mirror.remember = func(instance string) bool { _, known := r.records.get(instance); return known }
	return r
}

// Close ends the watch and the control streams, and makes every later call fail. Sandboxes keep
// running. It waits for nothing, since a kubeconfig's authentication plugin cannot be interrupted.
func (r *Runtime) Close() error {
	r.end()
	r.api.close()
	return nil
}

// Capabilities implements runtime.Runtime.
func (r *Runtime) Capabilities() runtime.Capabilities {
	return catalog.Capabilities(catalog.Kubernetes)
}

// Endpoint implements runtime.Runtime.
func (r *Runtime) Endpoint() string { return Endpoint(r.opts.REST, r.opts.Namespace) }

// Endpoint names a namespace of a cluster. It is stored with each sandbox.
func Endpoint(config *rest.Config, namespace string) string {
	return config.Host + ", namespace " + namespace
}

// Paused implements runtime.Runtime. A pod cannot be paused.
func (r *Runtime) Paused(context.Context, string) (bool, error) { return false, nil }

// Outdated implements runtime.Runtime. A pod keeps its programs, and gets new ones with Start.
func (r *Runtime) Outdated(context.Context, runtime.Plan) (bool, error) { return false, nil }

// selector selects this home's objects, or only those of one instance.
func (r *Runtime) selector(instance string) string {
	ours := podspec.LabelHome + "=" + r.opts.HomeID
	if instance == "" {
		return ours
	}
	return ours + "," + podspec.LabelInstance + "=" + instance
}
