// Package kubernetes runs each sandbox as one pod.
package kubernetes

import "sallyport/internal/runtime"

// Options configures a Runtime.
type Options struct {
	// Kubeconfig is a path, or a list of them as in $KUBECONFIG. If it is empty, a launcher in a
	// pod uses its service account, and any other looks where kubectl does.
	Kubeconfig string
	// Context and Namespace, unless empty, take the place of the kubeconfig's.
	Context, Namespace string
	// HomeID tells this home's pods from those of others in the same namespace.
	HomeID string
	// Home is the launcher's state directory.
	Home string
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	runtime.Runtime
	opts Options
}

// New returns a Runtime without reading a kubeconfig or contacting a cluster.
func New(o Options) *Runtime { return &Runtime{opts: o} }

// Close ends the watch and the control streams. Sandboxes keep running.
func (r *Runtime) Close() error { return nil }
