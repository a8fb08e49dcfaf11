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
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/docker/docker/client"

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
	imageLock, volumeLock, uplinkLock semaphore

	streams streamSet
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
		imageLock: make(semaphore, 1), volumeLock: make(semaphore, 1), uplinkLock: make(semaphore, 1),
	}, nil
}

// Close ends the control streams and finishes pending clean-up. Sandboxes keep
// running. Calls to Create and Relink must have returned.
func (r *Runtime) Close() error {
	r.streams.closeAll()
	r.cleanup.Wait()
	return r.api.Close()
}

// engine is what does not change about an engine while it runs.
type engine struct {
	arch      string // as in GOARCH
	cpus      int
	dataRoot  string
	rootless  bool
	limitCPU  bool
	limitSwap bool
	// starts bounds the sandboxes being set up. Beyond a few for each core, more
	// at once only makes all of them late.
	starts semaphore
}

// goArch maps the kernel's names for architectures to Go's, where they differ.
var goArch = map[string]string{
	"x86_64": "amd64", "aarch64": "arm64", "armv6l": "arm", "armv7l": "arm", "armv8l": "arm",
	"i386": "386", "i686": "386", "loongarch64": "loong64",
}

func (r *Runtime) engineInfo(ctx context.Context) (*engine, error) {
	return r.engine.get(ctx, func() (*engine, error) {
		info, err := r.api.Info(ctx)
		if err != nil {
			return nil, cannot("query the Docker engine", err)
		}
		if info.OSType != "linux" {
			return nil, fmt.Errorf("the Docker engine runs %s containers; switch it to Linux containers", info.OSType)
		}
		e := &engine{
			arch: info.Architecture, cpus: info.NCPU, dataRoot: info.DockerRootDir,
			limitCPU: info.CPUCfsQuota, limitSwap: info.SwapLimit,
			starts: make(semaphore, min(max(2*info.NCPU, 4), 16)),
		}
		if arch, ok := goArch[e.arch]; ok {
			e.arch = arch
		}
		for _, option := range info.SecurityOptions {
			e.rootless = e.rootless || slices.Contains(strings.Split(option, ","), "name=rootless")
		}
		return e, nil
	})
}

// cached holds a value from its first successful computation.
type cached[T any] struct {
	lock  semaphore
	value *T
}

func newCached[T any]() cached[T] { return cached[T]{lock: make(semaphore, 1)} }

func (c *cached[T]) get(ctx context.Context, compute func() (*T, error)) (*T, error) {
	if err := c.lock.acquire(ctx); err != nil {
		return nil, err
	}
	defer c.lock.release()
	if c.value == nil {
		value, err := compute()
		if err != nil {
			return nil, err
		}
		c.value = value
	}
	return c.value, nil
}

// semaphore is a lock, for as many holders as its capacity, that a context can
// give up on.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) release() { <-s }

// Capabilities implements runtime.Runtime.
func (r *Runtime) Capabilities() runtime.Capabilities { return catalog.Capabilities(catalog.Docker) }

// Endpoint implements runtime.Runtime.
func (r *Runtime) Endpoint() string { return r.opts.Endpoint.Host }
