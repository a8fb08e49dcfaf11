package server

import (
	"errors"
	"fmt"
	"net/http"
	"sync"

	"sallyport/internal/guest/dockerd"
	"sallyport/internal/guest/gvisor"
	"sallyport/internal/guest/httpjson"
)

// dockerRoute starts the image's engine at the first request, and gives a repeated one the same answer.
func (s *server) dockerRoute() httpjson.Route {
	start := sync.OnceValue(func() error {
		if !gvisor.Running() {
			return errors.New("the sandbox does not run under gVisor")
		}
		root, err := s.AttrFor("0:0")
		if err != nil {
			return err
		}
		return dockerd.Start(root)
	})
	return func(http.ResponseWriter, *http.Request) (any, error) {
		if err := start(); err != nil {
			return nil, fmt.Errorf("cannot start the sandbox's own Docker engine: %w", err)
		}
		return nil, nil
	}
}
