package docker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"sallyport/internal/runtime"
)

const roleMock role = "mock"

// Report is what the engine says of itself.
type Report struct {
	Version, Kernel, Arch string
	Rootless, Remote      bool
	// Unenforced names the keys under resources that it cannot hold a sandbox to.
	Unenforced []string
}

// Examine describes the engine, and checks that our programs can run on it.
func (r *Runtime) Examine(ctx context.Context) (Report, error) {
	e, err := r.engineInfo(ctx)
	if err != nil {
		return Report{}, r.explain(err)
	}
	info, err := r.api.Info(ctx)
	if err != nil {
		return Report{}, r.explain(cannot("query the Docker engine", err))
	}
	report := Report{Version: info.ServerVersion, Kernel: info.KernelVersion, Arch: e.arch, Rootless: e.rootless, Remote: r.opts.Endpoint.remote()}
	for _, limit := range []struct {
		key string
		ok  bool
	}{{"memory", info.MemoryLimit}, {"cpus", info.CPUCfsQuota}, {"pids", info.PidsLimit}} {
		if !limit.ok {
			report.Unenforced = append(report.Unenforced, limit.key)
		}
	}
	_, proxyErr := findProgram(r.opts.BinDir, proxyName, e.arch)
	_, agentErr := findProgram(r.opts.BinDir, agentName, e.arch)
	return report, errors.Join(proxyErr, agentErr)
}

// Closed is a network that leads nowhere, with one server on it.
type Closed struct {
	Name    string
	Image   string // the sidecar's, which the server runs
	Program string // the path of egress-proxy in it
	// Addr and Addr6 are the server's; the second is zero on an engine without IPv6.
	// Gateway is the engine's own side, if it has one.
	Addr, Addr6, Gateway netip.Addr

	runtime *Runtime
}

// OpenClosed makes this home's closed network, in place of any that was left, and
// starts egress-proxy on it with args. The caller closes it, also after an error.
func (r *Runtime) OpenClosed(ctx context.Context, args ...string) (*Closed, error) {
	c := &Closed{Name: "sallyport-" + r.opts.HomeID, Program: proxyPath, runtime: r}
	return c, r.explain(inOrder(ctx,
		func(context.Context) error { return c.Close() },
		func(ctx context.Context) error {
			e, err := r.engineInfo(ctx)
			if err == nil {
				c.Image, err = r.ensureProxyImage(ctx, e, "", func(runtime.Progress) {})
			}
			return err
		},
		c.createNetwork,
		func(ctx context.Context) error { return c.startServer(ctx, args) },
	))
}

func (c *Closed) createNetwork(ctx context.Context) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	var id [4]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	local := fmt.Sprintf("fd00:%x:%x::/64", id[:2], id[2:])
	options := network.CreateOptions{Internal: true, EnableIPv6: new(true), IPAM: &network.IPAM{Config: []network.IPAMConfig{{Subnet: local}}}}
	if _, err := c.runtime.api.NetworkCreate(ctx, c.Name, options); err == nil {
		return nil
	}
	_, err := c.runtime.api.NetworkCreate(ctx, c.Name, network.CreateOptions{Internal: true})
	return cannot("create a closed network", err)
}

func (c *Closed) startServer(ctx context.Context, args []string) error {
	r := c.runtime
	s := r.baseSpec(runtime.Plan{}, roleMock, c.Image, proxyPath, args...)
	s.name, s.host.NetworkMode, s.host.CapAdd = c.Name, container.NetworkMode(c.Name), []string{"NET_BIND_SERVICE"}
	id, _, err := r.create(ctx, s)
	if err == nil {
		err = r.start(ctx, roleMock, id)
	}
	if err != nil {
		return err
	}
	info, err := r.api.ContainerInspect(ctx, id)
	if err != nil {
		return cannot("inspect the mock", err)
	}
	for _, n := range info.NetworkSettings.Networks {
		c.Addr, _ = netip.ParseAddr(n.IPAddress)
		c.Addr6, _ = netip.ParseAddr(n.GlobalIPv6Address)
		if subnet, err := c.Addr.Prefix(n.IPPrefixLen); err == nil { // engines leave an internal network's gateway unsaid
			c.Gateway = subnet.Addr().Next()
		}
	}
	if !c.Addr.IsValid() {
		return fmt.Errorf("the mock has no address: %s", oneLine(r.output(ctx, id)))
	}
	return nil
}

// Output returns the end of what the server has printed.
func (c *Closed) Output(ctx context.Context) string { return c.runtime.output(ctx, c.Name) }

// Signal sends a signal, such as "USR1", to the agent of a sandbox on the network.
func (c *Closed) Signal(ctx context.Context, instance, signal string) error {
	id, err := c.runtime.runningSandbox(ctx, instance)
	if err != nil {
		return err
	}
	return cannot("signal the sandbox", c.runtime.api.ContainerKill(ctx, id, signal))
}

// Close removes the network, and every container of the runtime's home.
func (c *Closed) Close() error {
	r := c.runtime
	ctx, cancel := detach(context.Background())
	defer cancel()
	found, err := r.containers(ctx)
	if err == nil {
		err = each(found, func(s container.Summary) error { return r.remove(ctx, s.ID) })
	}
	if err != nil {
		return err
	}
	if err := r.api.NetworkRemove(ctx, c.Name); !cerrdefs.IsNotFound(err) {
		return cannot("remove the closed network", err)
	}
	return nil
}
