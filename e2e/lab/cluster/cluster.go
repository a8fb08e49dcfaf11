//go:build linux

// Package cluster is a real Kubernetes with two nodes, inside root's closed lab.
//
// The control plane and the cluster's DNS run on the lab's machine, beside the tests. Each node has
// namespaces and cgroups of its own. Nothing enforces a NetworkPolicy, so a plain pod reaches the
// nodes, the API server, every pod and the lab's servers.
//
// A test package calls Main from TestMain. Every lab.Home then has a namespace, and runs its sandboxes there.
package cluster

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sallyport/e2e/lab"
)

// The cluster's addresses, none of which is seen outside the lab.
var (
	// APIServer is on the lab's machine, which is also the nodes' gateway.
	APIServer = netip.MustParseAddrPort("10.10.0.254:6443")
	// APIService is the address of the Service "kubernetes".
	APIService = netip.MustParseAddrPort("10.96.0.1:443")
	// DNS is the address of the Service that pods use as their resolver.
	DNS = netip.MustParseAddr("10.96.0.10")
	// Pods holds the address of every pod.
	Pods = netip.MustParsePrefix("10.244.0.0/16")
	// Services holds the address of every Service.
	Services = netip.MustParsePrefix("10.96.0.0/16")
)

const toolsScript = "e2e/lab/cluster/tools.sh"

// cluster is a lab.Platform.
type cluster struct {
	lab *lab.Lab
	ca  *authority
	api apiClient
	dns resolver
}

// running is the cluster of this process.
var running = new(cluster)

// Main runs a package's tests in a lab with a cluster, as lab.Main does.
func Main(m *testing.M) int { return lab.MainOn(m, running) }

// current returns the cluster, or skips the test.
func current(t testing.TB) *cluster {
	t.Helper()
	lab.NeedOpen(t)
	return running
}

// Prepare implements lab.Platform.
func (c *cluster) Prepare() error {
	for _, program := range []string{"containerd", "ctr", "ip", "iptables", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: the cluster needs %s, which is not installed", lab.ErrUnavailable, program)
		}
	}
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return fmt.Errorf("%w: the cluster's nodes need cgroup v1, and this machine has v2", lab.ErrUnavailable)
	}
	_, err := lab.BuildScript(toolsScript)
	return err
}

// Start implements lab.Platform.
func (c *cluster) Start(l *lab.Lab) (image string, err error) {
	c.lab = l
	if err := c.setUpMachine(); err != nil {
		return "", fmt.Errorf("set up the cluster's machine: %w", err)
	}
	var parts errgroup.Group
	parts.Go(c.startControlPlane)
	parts.Go(c.startNodes)
	if err := parts.Wait(); err != nil {
		return "", fmt.Errorf("start the cluster: %w%s", err, c.logTails())
	}
	return sandboxImage, nil
}

func (c *cluster) path(names ...string) string {
	return filepath.Join(c.lab.Dir(), "cluster", filepath.Join(names...))
}

// tool returns the path of one of the cluster's programs, which the lab's user can run too.
func (c *cluster) tool(name string) string { return c.path("tools", "bin", name) }

// searchPath is the PATH of the cluster's programs.
func (c *cluster) searchPath() string {
	return "PATH=" + c.tool("") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
}

// setUpMachine makes the lab's machine the router between the nodes and the lab's servers.
func (c *cluster) setUpMachine() error {
	tools, err := lab.BuildScript(toolsScript)
	if err != nil {
		return err
	}
	at := c.path("tools")
	err = errors.Join(os.MkdirAll(at, 0o755), os.Mkdir(c.path("log"), 0o755), unix.Mount(tools, at, "", unix.MS_BIND, ""))
	if err = errors.Join(err, unix.Mount("", at, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")); err != nil {
		return err
	}
	// A bridge with no address of its own takes that of a port, and changes it as ports come.
	_, err = lab.Output("sh", "-ec", fmt.Sprintf(`
		ip link add %[1]s address 02:00:00:00:00:fe up type bridge
		ip address add %[2]s/24 dev %[1]s
		echo 1 >/proc/sys/net/ipv4/ip_forward
		iptables -t nat -A POSTROUTING -s 10.0.0.0/8 -o eth0 -j MASQUERADE`, switchName, APIServer.Addr()))
	if err != nil {
		return err
	}
	return errors.Join(c.writeCredentials(), c.serveDNS())
}

// logTails returns the end of every program's log, for an error.
func (c *cluster) logTails() (text string) {
	const excerpt = 1500
	control, _ := filepath.Glob(c.path("log", "*.log"))
	nodes, _ := filepath.Glob(c.path("node*", "log", "*.log"))
	for _, path := range append(control, nodes...) {
		log, _ := os.ReadFile(path)
		text += fmt.Sprintf("\n== %s ends:\n%s", path, log[max(0, len(log)-excerpt):])
	}
	return text
}

// await waits until try succeeds, and otherwise returns its last error.
func await(what string, try func() error) (err error) {
	if !lab.Poll(func() bool { err = try(); return err == nil }) {
		return fmt.Errorf("gave up waiting for %s: %w", what, err)
	}
	return nil
}
