// Package docker runs sandboxes on a Docker engine. A sandbox is a container with
// no network, a sidecar container on the uplink, and a veth pair between the two
// that a third, short-lived container makes.
//
// The engine holds all state. Containers are found by their labels, so a new
// launcher can pick up whatever an earlier one left.
package docker

import (
	"context"
	"errors"
	"sync"

	"github.com/docker/docker/client"
	"golang.org/x/sync/semaphore"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
)

// Options configures a Runtime.
type Options struct {
	Endpoint Endpoint
	// HomeID tells this home's containers from those of others on the same engine.
	HomeID string
	// Home is the launcher's state directory, which no mount may expose.
	Home string
	// BinDir holds egress-proxy and sandbox-agent.
	BinDir string
	// Peers, unless empty, names the homes that may remove each other's sandboxes.
	Peers string
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	opts Options
	api  *client.Client

	engine     cached[engine]
	proxyImage cached[proxyImage]
	agent      cached[program]

	// Each is held while something that sandboxes share is checked or made.
	imageLock, volumeLock, uplinkLock *semaphore.Weighted

	streams sync.Map       // each open *stream, to its instance
	cleanup sync.WaitGroup // removals that no caller waits for
}

var _ runtime.Runtime = (*Runtime)(nil)

// New returns a Runtime without contacting the engine.
func New(o Options) (*Runtime, error) {
	if o.HomeID == "" || o.Home == "" || o.BinDir == "" {
		return nil, errors.New("docker: HomeID, Home and BinDir are required")
	}
	api, err := newClient(o.Endpoint)
	if err != nil {
		return nil, err
	}
	return &Runtime{
		opts: o, api: api,
		engine: newCached[engine](), proxyImage: newCached[proxyImage](), agent: newCached[program](),
		imageLock: semaphore.NewWeighted(1), volumeLock: semaphore.NewWeighted(1), uplinkLock: semaphore.NewWeighted(1),
	}, nil
}

// Close ends the control streams and finishes pending clean-up. Sandboxes keep
// running. Calls to Create and Relink must have returned.
func (r *Runtime) Close() error {
	r.closeStreams(allInstances)
	r.cleanup.Wait()
	return r.api.Close()
}

// Capabilities implements runtime.Runtime.
func (r *Runtime) Capabilities() runtime.Capabilities { return catalog.Capabilities(catalog.Docker) }

// Endpoint implements runtime.Runtime.
func (r *Runtime) Endpoint() string { return r.opts.Endpoint.Host }

// cached holds a value from its first successful computation.
type cached[T any] struct {
	lock  *semaphore.Weighted
	value *T
}

func newCached[T any]() cached[T] { return cached[T]{lock: semaphore.NewWeighted(1)} }

func (c *cached[T]) get(ctx context.Context, compute func() (*T, error)) (*T, error) {
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.lock.Release(1)
	if c.value == nil {
		value, err := compute()
		if err != nil {
			return nil, err
		}
		c.value = value
	}
	return c.value, nil
}
