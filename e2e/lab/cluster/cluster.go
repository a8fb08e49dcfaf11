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
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sallyport/e2e/lab"
	"sallyport/internal/runtime/catalog"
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

// ContainerdVar is the variable that, set to "2", gives the nodes containerd 2 in place of this machine's.
const ContainerdVar = "SALLYPORT_LAB_CONTAINERD"

// patience is longer than in other labs, since on busy cores a cluster makes everything slower.
const patience = 3 * time.Minute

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
func Main(m *testing.M) int {
	lab.SetPatience(patience)
	return lab.MainOn(m, running)
}

// Run opens a lab with a cluster, as lab.Run does.
func Run(work func(*lab.Lab) int) (status int, err error) { return lab.RunOn(running, work) }

// WriteEntrance is Lab.WriteEntrance for the cluster, whose admin the lab's user then is.
func WriteEntrance() (path string, err error) {
	c := running
	if err := errors.Join(c.makeNamespace("default"), os.Chmod(c.adminConfig(), 0o644)); err != nil {
		return "", err
	}
	return c.lab.WriteEntrance(c.tool(""), "KUBECONFIG="+c.adminConfig())
}

// current returns the cluster, or skips the test.
func current(t testing.TB) *cluster {
	t.Helper()
	lab.NeedOpen(t)
	return running
}

// Runtime implements lab.Platform.
func (c *cluster) Runtime() string { return catalog.Kubernetes }

// Prepare implements lab.Platform.
func (c *cluster) Prepare() error {
	for _, program := range []string{"containerd", "ctr", "ip", "iptables", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: the cluster needs %s, which is not installed", lab.ErrUnavailable, program)
		}
	}
	if err := checkCgroups(); err != nil {
		return fmt.Errorf("%w: %w", lab.ErrUnavailable, err)
	}
	_, _ = lab.Output("modprobe", "br_netfilter") // as dockerd does; Services need it, and it may be built in
	_, err := programDirs()
	return err
}

// checkCgroups requires of version 2 what a kubelet does. The lab does not change the machine's own cgroups to get it.
func checkCgroups() error {
	const file = "/sys/fs/cgroup/cgroup.subtree_control"
	enabled, err := os.ReadFile(file)
	if err != nil {
		return nil //nolint:nilerr // it is version 1
	}
	for _, controller := range []string{"cpu", "memory", "pids"} {
		if !slices.Contains(strings.Fields(string(enabled)), controller) {
			return fmt.Errorf("the cluster's nodes need the cgroup controller %s, which %s does not list", controller, file)
		}
	}
	return nil
}

// programDirs installs the cluster's programs, and returns their directories by the names that those have in the lab.
func programDirs() (dirs map[string]string, err error) {
	dirs = map[string]string{}
	switch choice := os.Getenv(ContainerdVar); choice {
	case "":
	case "2":
		if dirs["containerd"], err = lab.Script("e2e/lab/cluster/containerd.sh"); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("%s is %q; use 2, or unset it for this machine's containerd", ContainerdVar, choice)
	}
	dirs["tools"], err = lab.Script("e2e/lab/cluster/tools.sh")
	return dirs, err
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
	return "PATH=" + c.tool("") + ":" + c.path("containerd") + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
}

// setUpMachine makes the lab's machine the router between the nodes and the lab's servers.
// The tests can dial any pod, and through the first node any Service.
func (c *cluster) setUpMachine() error {
	dirs, err := programDirs()
	for name, dir := range dirs { // root's cache is closed to the lab's user
		at := c.path(name)
		err = errors.Join(err, os.MkdirAll(at, 0o755), unix.Mount(dir, at, "", unix.MS_BIND, ""))
		if err == nil {
			err = unix.Mount("", at, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
		}
	}
	if err = errors.Join(err, os.MkdirAll(c.path("log"), 0o755)); err != nil {
		return err
	}
	// A bridge with no address of its own takes that of a port, and changes it as ports come.
	_, err = lab.Output("sh", "-ec", fmt.Sprintf(`
		ip link add %[1]s address 02:00:00:00:00:fe up type bridge
		ip address add %[2]s/24 dev %[1]s
		ip route add %[3]s via %[4]s
		echo 1 >/proc/sys/net/ipv4/ip_forward
		iptables -t nat -A POSTROUTING -s 10.0.0.0/8 -o eth0 -j MASQUERADE`, switchName, APIServer.Addr(), Services, Nodes[0].Addr))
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
