//go:build linux

package cluster

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

const (
	// silence is the seconds after which a silent node is not ready. A busy machine could cause that,
	// so its pods stay for the usual five minutes, unless a test asks for EvictedWithItsNode.
	silence = "12"
	// leaseSeconds has a kubelet report every two seconds.
	leaseSeconds = 8
)

// startControlPlane returns when the API server answers, and has what a new cluster comes with.
func (c *cluster) startControlPlane() error {
	ca, cert, key := c.path("ca.crt"), c.path("admin.crt"), c.path("admin.key")
	err := errors.Join(
		c.startDaemon("etcd", "--data-dir=/run/etcd"),
		c.startDaemon("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
			"--bind-address="+APIServer.Addr().String(), "--advertise-address="+APIServer.Addr().String(),
			"--service-cluster-ip-range="+Services.String(), "--authorization-mode=RBAC", "--allow-privileged",
			"--client-ca-file="+ca, "--tls-cert-file="+cert, "--tls-private-key-file="+key,
			"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file="+cert, "--service-account-signing-key-file="+key,
			"--kubelet-client-certificate="+cert, "--kubelet-client-key="+key, "--kubelet-preferred-address-types=InternalIP"),
	)
	if err != nil {
		return err
	}
	if err := c.awaitAPIServer(); err != nil {
		return err
	}
	shared := []string{"--kubeconfig=" + c.adminConfig(), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"}
	return errors.Join(
		c.startDaemon("kube-scheduler", shared...),
		c.startDaemon("kube-controller-manager", append(shared,
			"--root-ca-file="+ca, "--service-account-private-key-file="+key, "--flex-volume-plugin-dir=/run/volume-plugins",
			"--node-monitor-period=1s", "--node-monitor-grace-period="+silence+"s", "--node-eviction-rate=10")...),
		c.publishDNS(), c.provideVolumes(),
	)
}

func (c *cluster) awaitAPIServer() error {
	return await("the API server", func() error { return c.api.get("/readyz", nil) })
}

// startDaemon starts a program on the lab's machine, where it runs until the lab ends.
func (c *cluster) startDaemon(name string, args ...string) error {
	log, err := os.Create(c.path("log", name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(c.tool(name), args...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = c.daemonEnv(), c.path(), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

// daemonEnv trades memory for processor time, which the tests are short of.
func (c *cluster) daemonEnv() []string { return []string{c.searchPath(), "GOGC=300"} }
