package dockerd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"sallyport/internal/link"
)

// route lets containers out through the sandbox's address. gVisor has neither nftables nor the rules that
// dockerd would add, so it gets the two that it can do, and dockerd's own proxy serves published ports.
func (r *runner) route() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return errors.New("runsc withholds the raw sockets that iptables needs; add --net-raw and --allow-packet-socket-write to its runtimeArgs")
	}
	_ = unix.Close(fd) // it was never used
	iptables := r.Locate("iptables-legacy")
	if iptables == "" {
		return errors.New("the image has no iptables-legacy, and gVisor has no nftables; install iptables in it, or on Alpine iptables-legacy")
	}
	// dockerd calls iptables even so, for the resolver in each container of a network with names.
	if err := os.Symlink(iptables, filepath.Join(runDir, "iptables")); err != nil {
		return err
	}
	r.Path = runDir + ":" + r.Path

	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return err
	}
	for _, protocol := range []string{"tcp", "udp"} {
		p, err := r.start(iptables, "-t", "nat", "-A", "POSTROUTING", "-o", "eth0", "-p", protocol, "-j", "SNAT", "--to-source", link.Sandbox.String())
		if err != nil {
			return err
		}
		code := p.Wait()
		p.Stdio.Close()
		if code != 0 {
			return r.withLog(fmt.Errorf("%s ended with code %d", iptables, code))
		}
	}
	return nil
}

// checkFrames finds out now what would fail the start of every container: from version 28,
// dockerd announces each new interface with a frame of its own making.
func checkFrames(version string) error {
	const loopback, experimental = 1, 0xb588 // an EtherType, in network order
	var major int
	if _, err := fmt.Sscanf(version, "%d", &major); err != nil || major < 28 {
		return nil // a development build has no number
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		err = unix.Sendto(fd, []byte{0}, 0, &unix.SockaddrLinklayer{Ifindex: loopback, Protocol: experimental, Halen: 6})
	}
	if err != nil {
		return fmt.Errorf("dockerd %d needs to write to packet sockets (%w); add --allow-packet-socket-write to runsc's runtimeArgs", major, err)
	}
	return nil
}
