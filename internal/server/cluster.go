package server

import (
	"net/http"

	"sallyport/internal/localapi"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/runtime/kubernetes/current"
)

func (s *Server) followCluster(w http.ResponseWriter, r *http.Request) error {
	var body localapi.ClusterRequest
	if err := decode(w, r, maxSpec, &body); err != nil {
		return err
	}
	cluster, ok := s.Fleet.Runtimes[catalog.Kubernetes].(*current.Runtime)
	if !ok {
		return failf(http.StatusNotFound, "this daemon has no cluster")
	}
	settings := current.Choice{Kubeconfig: body.Settings.Kubeconfig, Context: body.Settings.Context, Namespace: body.Settings.Namespace}
	endpoint, returned, err := cluster.Follow(r.Context(), current.Caller{Env: body.Env, Settings: settings, SameFile: body.ConfigPath == s.Daemon.ConfigPath})
	return reply(w, localapi.Cluster{Endpoint: endpoint, Restart: returned}, err)
}

// holdCluster keeps the cluster that a request means until release is called.
func (s *Server) holdCluster(r localapi.CreateRequest) (release func(), err error) {
	cluster, ok := s.Fleet.Runtimes[catalog.Kubernetes].(*current.Runtime)
	if !ok || r.Cluster == "" || r.Spec.Config.RuntimeName() != catalog.Kubernetes {
		return func() {}, nil
	}
	return cluster.Hold(r.Cluster)
}
