package helper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sallyport/internal/allowlist"
	"sallyport/internal/control"
	"sallyport/internal/egress/dial"
	"sallyport/internal/link"
	"sallyport/internal/runtime"
	"sallyport/internal/sidecar"
)

// Limits of the sidecar, whose work the sandbox chooses.
const (
	sidecarMemory = 512 << 20
	sidecarOutput = 4 << 20
)

// RunSidecar serves one sandbox from the host's network. It needs new pid and mount
// namespaces, and CAP_SYS_ADMIN over them.
func RunSidecar(ctx context.Context, wiring control.Wiring) error {
	var config SidecarConfig
	if err := initHelper(&config); err != nil {
		return err
	}
	launchers, err := socketFrom[*net.UnixListener](os.NewFile(ownFD, "control"), net.FileListener)
	if err != nil {
		return err
	}
	if err := pivotToMinimalRoot(); err != nil {
		return fmt.Errorf("leaving the host's files: %w", err)
	}
	debug.SetMemoryLimit(sidecarMemory)
	if err := errors.Join(lowerLimit(unix.RLIMIT_DATA, 2*sidecarMemory), lowerLimit(unix.RLIMIT_FSIZE, sidecarOutput)); err != nil {
		return err
	}
	if err := confine(sidecarFilter); err != nil {
		return err
	}
	supervisor, err := connectToSupervisor()
	if err != nil {
		return err
	}
	s := sidecar.New(sidecar.Environment{
		Wiring: wiring, Dial: dial.TCP, DialSandbox: supervisor.dialAgent, Rejected: supervisor.rejected,
		Own: func(dst netip.AddrPort) bool { return isForbidden(dst, config.Ports, isLocal) },
	})
	ready := os.NewFile(ReadyFD, "ready")
	if _, err := ready.Write([]byte{0}); err != nil {
		return err
	}
	_ = ready.Close()
	return s.Run(ctx, supervisor.sockets, launchers)
}

// isForbidden reports whether no policy may open dst. A connection to one of the host's
// addresses comes from the host itself, and passes its firewall as such. A private
// one takes the user's word to open, but any allowed name could point at a public one.
func isForbidden(dst netip.AddrPort, ports []uint16, local func(netip.Addr) bool) bool {
	addr := dst.Addr().Unmap()
	switch class := allowlist.Classify(addr); {
	case class == allowlist.Loopback || class == allowlist.Unusable || link.Subnet.Contains(addr):
		return true
	case class == allowlist.Public || slices.Contains(ports, dst.Port()):
		return local(addr)
	}
	return false
}

// isLocal asks the kernel each time, since a machine's addresses change. In doubt it says yes.
func isLocal(addr netip.Addr) bool {
	routes, err := netlink.RouteGet(addr.AsSlice())
	if errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH) {
		return false
	}
	return err != nil || slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Type == unix.RTN_LOCAL })
}

// pivotToMinimalRoot moves to a read-only root that holds only copies of the resolver's
// settings and the root certificates.
func pivotToMinimalRoot() error {
	files := map[string][]byte{
		"/etc/resolv.conf":     readFirst("/etc/resolv.conf"),
		runtime.RootBundles[0]: readFirst(append([]string{os.Getenv("SSL_CERT_FILE")}, runtime.RootBundles...)...),
	}
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("tmpfs", staging, "tmpfs", flags, "mode=0755"); err != nil {
		return err
	}
	unix.Umask(0o022)
	for path, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(staging+path), 0o755), os.WriteFile(staging+path, content, 0o644)); err != nil {
			return err
		}
	}
	if err := os.Chdir(staging); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	// The old root now lies on top of the new one.
	return errors.Join(
		unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"), os.Unsetenv("SSL_CERT_FILE"),
		unix.Mount("", "/", "", unix.MS_REMOUNT|unix.MS_RDONLY|flags, ""),
	)
}

func readFirst(paths ...string) []byte {
	for _, path := range paths {
		if content, err := os.ReadFile(path); err == nil {
			return content
		}
	}
	return nil
}

func lowerLimit(resource int, to uint64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(resource, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(resource, &syscall.Rlimit{Cur: min(limit.Cur, to), Max: min(limit.Max, to)})
}
