package lab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"sallyport/e2e/lab/servers"
)

// runShared opens a lab on the user's engine, with the servers in a container on an
// internal network. An engine has room for one such lab, so it waits for any other.
func runShared(work func(*Lab) int) (status int, err error) {
	l := &Lab{kind: sharedEngine}
	if err := l.findEngine(); err != nil {
		return 0, fmt.Errorf("%w: without root it needs a Docker engine on this machine's own Linux kernel, but %w", ErrUnavailable, err)
	}
	if l.image, err = buildScript("docker/sandbox/build.sh"); err != nil {
		return 0, err
	}
	remove, err := l.claimDir()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	if err := l.buildPrograms(); err != nil {
		return 0, err
	}
	lock, err := l.lockEngine()
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	defer func() { err = errors.Join(err, l.clearEngine()) }()
	removeAbandoned() // the lab that held the lock may have died, and left its daemons
	if err := errors.Join(l.clearEngine(), chooseSubnet()); err != nil {
		return 0, err
	}
	if err := l.startServers(); err != nil {
		return 0, err
	}

	interrupted, done := make(chan os.Signal, 1), make(chan int, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() { done <- work(l) }()
	select {
	case status := <-done:
		return status, nil
	case <-interrupted:
		return 1, nil
	}
}

func (l *Lab) findEngine() error {
	if _, err := docker("version"); err != nil {
		return errors.New("'docker version' fails")
	}
	endpoint, err := docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
	if err != nil {
		return err
	}
	socket, local := strings.CutPrefix(endpoint, "unix://")
	if !local || runtime.GOOS != "linux" {
		return fmt.Errorf("yours is at %s, on %s", endpoint, runtime.GOOS)
	}
	if options, _ := docker("info", "--format", "{{.SecurityOptions}}"); strings.Contains(options, "rootless") {
		return errors.New("yours is rootless, so the tests could not reach its networks")
	}
	info, err := os.Stat(socket)
	if err != nil {
		return err
	}
	l.socket, l.socketGroup = socket, info.Sys().(*syscall.Stat_t).Gid
	return nil
}

// lockEngine waits until the engine has no other lab. Closing the file gives way to the next.
func (l *Lab) lockEngine() (*os.File, error) {
	path := fmt.Sprintf("%s/%s-%.4x.lock", labsDir, Network, sha256.Sum256([]byte(l.socket)))
	file, err := os.Open(path) // O_CREATE is refused on another user's file in /tmp
	if errors.Is(err, os.ErrNotExist) {
		file, err = os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	}
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return file, nil
	}
	fmt.Fprintln(os.Stderr, "lab: waiting for another lab to close")
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	}
	return file, nil
}

// chooseSubnet takes the first subnet in which this machine has no address, since
// the lab's network hides whatever else is in it.
func chooseSubnet() error {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return err
	}
	for _, subnet := range servers.Subnets {
		taken := slices.ContainsFunc(addrs, func(addr net.Addr) bool {
			own, err := netip.ParsePrefix(addr.String())
			return err == nil && own.Overlaps(subnet)
		})
		if !taken {
			servers.Use(subnet)
			return nil
		}
	}
	return fmt.Errorf("%w: this machine uses each of %v; run the tests as root", ErrUnavailable, servers.Subnets)
}

func (l *Lab) startServers() error {
	_, err := docker("network", "create", "--internal", "--label", Label, "--subnet", servers.Subnet.String(),
		"--ip-range", servers.Containers.String(), "--gateway", servers.HostSide.String(), Network)
	if err != nil {
		return err
	}
	container, err := docker("run", "--detach", "--pull", "never", "--name", Network, "--label", Label,
		"--network", Network, "--ip", servers.Main.String(), "--read-only", "--tmpfs", "/tmp",
		"--volume", l.program("servers")+":/servers:ro",
		"--cap-drop", "ALL", "--cap-add", "NET_ADMIN", "--cap-add", "NET_RAW", "--cap-add", "NET_BIND_SERVICE",
		l.image, "/servers", servers.Subnet.String())
	if err != nil {
		return err
	}
	if err := l.awaitServers(); err != nil {
		logs, _ := output("sh", "-c", `docker logs "$0" 2>&1`, container)
		return fmt.Errorf("%w\n%s", err, logs)
	}
	return nil
}

// clearEngine removes every trace of a lab from the engine, this one's or that of
// one that crashed. The caller holds the engine's lock.
func (l *Lab) clearEngine() error {
	stopDaemons(l.dir) // or they would replace the sidecars that are removed next
	const mine = "label=" + Label
	return errors.Join(
		l.removeAll("container", "label=sallyport.home", "name=^"+Prefix),
		l.removeAll("container", mine),
		l.removeAll("network", mine),
		l.removeAll("volume", mine),
		l.removeAll("image", mine),
	)
}
