package server

import (
	"context"
	"net/http"

	"sallyport/internal/localapi"
	"sallyport/internal/runtime/catalog"
)

// cluster is a runtime that can be told where to make pods. Package current has the contracts.
type cluster interface {
	Follow(ctx context.Context, env map[string]string) (endpoint string, returned bool, err error)
	Hold(endpoint string) (release func(), err error)
}

func (s *Server) followCluster(w http.ResponseWriter, r *http.Request) error {
	var body localapi.ClusterRequest
	if err := decode(w, r, maxSpec, &body); err != nil {
		return err
	}
	pods, ok := s.Fleet.Runtimes[catalog.Kubernetes].(cluster)
	if !ok {
		return failf(http.StatusNotFound, "this daemon has no cluster")
	}
	endpoint, returned, err := pods.Follow(r.Context(), body.Env)
	return reply(w, localapi.Cluster{Endpoint: endpoint, Restart: returned}, err)
}

// holdCluster keeps the cluster that a request means until release is called.
func (s *Server) holdCluster(r localapi.CreateRequest) (release func(), err error) {
	pods, ok := s.Fleet.Runtimes[catalog.Kubernetes].(cluster)
	if !ok || r.Cluster == "" || r.Spec.Config.RuntimeName() != catalog.Kubernetes {
		return func() {}, nil
	}
	return pods.Hold(r.Cluster)
}
