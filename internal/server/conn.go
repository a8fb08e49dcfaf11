package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"sallyport/internal/splice"
	"sallyport/internal/wait"
)

// probeInterval is how often a request that may not be reading its body looks for its caller.
const probeInterval = 500 * time.Millisecond

var errCallerLeft = errors.New("the caller has left")

type connKey struct{}

// ConnContext is for the http.Server of each listener. It gives requests their connection.
func ConnContext(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// connOf returns nil without ConnContext.
func connOf(r *http.Request) net.Conn {
	c, _ := r.Context().Value(connKey{}).(net.Conn)
	return c
}

// untilCallerLeaves returns a context that ends with r's connection. r's own does so only once the body has been read.
func untilCallerLeaves(r *http.Request) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(r.Context())
	go func() {
		for wait.Sleep(ctx, probeInterval) {
			if splice.Probe(connOf(r)) != splice.Alive {
				cancel(errCallerLeft)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}
