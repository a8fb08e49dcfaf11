package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"

	"sallyport/internal/runtime"
)

const roleMock role = "mock"

// ClosedNetwork is a network that leads nowhere, with one server on it. The doctor uses it.
type ClosedNetwork struct {
	Name    string
	Image   string // the sidecar's, which the server runs
	Program string // the path of egress-proxy in it
	// Addr and Addr6 are the server's; the second is zero on an engine without IPv6.
	// Gateway is the engine's own side, if it has one.
	Addr, Addr6, Gateway netip.Addr

	runtime *Runtime
}

// OpenClosedNetwork makes this home's closed network, in place of any that was left, and
// starts egress-proxy on it with args. The caller closes it, also after an error.
func (r *Runtime) OpenClosedNetwork(ctx context.Context, args ...string) (*ClosedNetwork, error) {
	c := &ClosedNetwork{Name: "sallyport-" + r.opts.HomeID, Program: proxyPath, runtime: r}
	l := &launch{Runtime: r}
	err := inOrder(ctx, func(context.Context) error { return c.Close() }, l.queryEngine, l.findSidecarImage, c.createNetwork)
	if err == nil {
		c.Image = l.sidecarImage
		err = c.startServer(ctx, args)
	}
	return c, r.explain(err)
}

func (c *ClosedNetwork) createNetwork(ctx context.Context) error {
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

func (c *ClosedNetwork) startServer(ctx context.Context, args []string) error {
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
		if subnet, err := c.Addr.Prefix(n.IPPrefixLen); err == nil { // engines do not report an internal network's gateway
			c.Gateway = subnet.Addr().Next()
		}
	}
	if !c.Addr.IsValid() {
		return fmt.Errorf("the mock has no address: %s", oneLine(r.output(ctx, id)))
	}
	return nil
}

// Output returns the end of what the server has printed.
func (c *ClosedNetwork) Output(ctx context.Context) string { return c.runtime.output(ctx, c.Name) }

// Signal sends a signal, such as "USR1", to the agent of a sandbox on the network.
func (c *ClosedNetwork) Signal(ctx context.Context, instance, signal string) error {
	id, err := c.runtime.runningSandbox(ctx, instance)
	if err != nil {
		return err
	}
	return cannot("signal the sandbox", c.runtime.api.ContainerKill(ctx, id, signal))
}

// Close removes the network, and every container and workspace of the runtime's home.
func (c *ClosedNetwork) Close() error {
	r := c.runtime
	ctx, cancel := detach(context.Background())
	defer cancel()
	found, err := r.containers(ctx)
	if err := cmp.Or(err, r.removeAll(ctx, found)); err != nil {
		return err
	}
	workspaces, err := r.workspaces(ctx, r.ours())
	for _, v := range workspaces {
		err = cmp.Or(err, r.removeWorkspace(ctx, v.Labels[labelInstance], r.ours()))
	}
	if err != nil {
		return err
	}
	if err := r.api.NetworkRemove(ctx, c.Name); !cerrdefs.IsNotFound(err) {
		return cannot("remove the closed network", err)
	}
	return nil
}
