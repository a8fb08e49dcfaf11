//go:build linux

package cluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sallyport/e2e/lab"
)

// switchName is the bridge, on the lab's machine, that joins the nodes.
const switchName = "nodes"

// startNodes returns when each can run pods.
func (c *cluster) startNodes() error {
	if err := c.writeNodeConfigs(); err != nil {
		return err
	}
	images := sync.OnceValues(c.writeImages)
	var nodes errgroup.Group
	for _, n := range Nodes {
		nodes.Go(func() error {
			if err := n.start(c, images); err != nil {
				return fmt.Errorf("%s: %w", n, err)
			}
			return nil
		})
	}
	return nodes.Wait()
}

func (n *Node) start(c *cluster, images func() ([]string, error)) error {
	if err := n.boot(c); err != nil {
		return err
	}
	if err := n.connect(c); err != nil {
		return err
	}
	archives, err := images()
	if err = errors.Join(err, n.commands.Encode([]string{"containerd", "--config", c.path("containerd.toml")})); err != nil {
		return err
	}
	if err := await("containerd", func() error { return n.run("ctr", "version") }); err != nil {
		return err
	}
	var work errgroup.Group
	work.Go(func() error { return n.load(archives...) })
	work.Go(func() error {
		if err := errors.Join(c.awaitAPIServer(), n.startKubelet(c)); err != nil {
			return err
		}
		return errors.Join(n.startKubeProxy(c), n.awaitReady(c))
	})
	return work.Wait()
}

// boot starts the node's first process, in new namespaces.
func (n *Node) boot(c *cluster) error {
	cmd := exec.Command(filepath.Join(c.lab.Dir(), "bin", "node"), n.Name, c.path(n.Name), filepath.Base(c.lab.Dir())+"/"+n.Name)
	cmd.Env, cmd.Stderr = append(c.daemonEnv(), "TMPDIR=/run"), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	input, errInput := cmd.StdinPipe()
	output, errOutput := cmd.StdoutPipe()
	if err := errors.Join(errInput, errOutput, cmd.Start()); err != nil {
		return err
	}
	n.pid, n.commands = cmd.Process.Pid, json.NewEncoder(input)
	_, err := bufio.NewReader(output).ReadString('\n')
	return err
}

// connect joins the node to the others, and gives its pods a way out.
func (n *Node) connect(c *cluster) error {
	_, err := lab.Output("sh", "-ec", fmt.Sprintf(`
		ip link add %s up master %s type veth peer name eth0 netns %d
		ip route add %s via %s`, n.Name, switchName, n.pid, n.Pods, n.Addr))
	if err != nil {
		return err
	}
	script := fmt.Sprintf(`
		ip link set lo up
		ip link set eth0 up
		ip address add %s/24 dev eth0
		ip route add default via %s
		echo 1 >/proc/sys/net/ipv4/ip_forward
		iptables -t nat -A POSTROUTING -s %s ! -d 10.0.0.0/8 -j MASQUERADE
		`, n.Addr, APIServer.Addr(), n.Pods)
	for _, other := range Nodes {
		if other != n {
			script += fmt.Sprintf("ip route add %s via %s\n", other.Pods, other.Addr)
		}
	}
	plugin := object{"type": n.Plugin, "ipam": object{"type": "host-local", "subnet": n.Pods, "routes": []object{{"dst": "0.0.0.0/0"}}}}
	if n.Plugin == "bridge" {
		plugin["isGateway"], plugin["hairpinMode"] = true, true
	}
	dir := c.path(n.Name, "lib", "cni-config")
	return errors.Join(
		n.run("sh", "-ec", script), os.Mkdir(dir, 0o755),
		writeJSON(filepath.Join(dir, "pods.conflist"), object{"cniVersion": "0.4.0", "name": "pods", "plugins": []object{plugin}}),
	)
}

// writeNodeConfigs keeps containerd and the kubelet from writing outside a node's own /run and /var,
// and from asking for what root may lack in a container: lower OOM scores and higher limits.
func (c *cluster) writeNodeConfigs() error {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	containerd := fmt.Sprintf(`version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = "/var/lib/cni-config"
`, pauseImage, c.path("tools", "lib", "cni"))
	return errors.Join(os.WriteFile(c.path("containerd.toml"), []byte(containerd), 0o644), writeJSON(c.path("kubelet.json"), object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"tlsCertFile": c.path("admin.crt"), "tlsPrivateKeyFile": c.path("admin.key"),
		"authentication": object{"x509": object{"clientCAFile": c.path("ca.crt")}},
		"clusterDNS":     []string{DNS.String()}, "clusterDomain": domain,
		"protectKernelDefaults": true, "oomScoreAdj": 0, "maxOpenFiles": files.Max, "failSwapOn": false,
		"volumePluginDir": "/var/lib/volume-plugins", "nodeLeaseDurationSeconds": leaseSeconds,
		// The disk is the real machine's, however full that is, and a removed image could not be pulled again.
		"imageGCHighThresholdPercent": 100, "evictionHard": object{"memory.available": "100Mi"},
	}))
}

func (n *Node) startKubelet(c *cluster) error {
	return n.commands.Encode([]string{"kubelet", "--config", c.path("kubelet.json"), "--kubeconfig", c.adminConfig(), "--node-ip", n.Addr.String()})
}

// startKubeProxy returns when the cluster's DNS has its rules.
func (n *Node) startKubeProxy(c *cluster) error {
	if err := await("its kubelet to register", func() error { return c.api.get("/api/v1/nodes/"+n.Name, nil) }); err != nil {
		return err
	}
	err := n.commands.Encode([]string{
		"kube-proxy", "--kubeconfig", c.adminConfig(), "--cluster-cidr", Pods.String(), "--conntrack-max-per-core=0", "--oom-score-adj=0",
	})
	if err != nil {
		return err
	}
	return await("kube-proxy", func() error { return n.run("sh", "-c", "iptables -t nat -S KUBE-SERVICES | grep -F "+DNS.String()) })
}
