package helper

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"

	"sallyport/internal/allowlist"
	"sallyport/internal/confine"
	"sallyport/internal/control"
	"sallyport/internal/egress/dial"
	"sallyport/internal/link"
	"sallyport/internal/link/channel"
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
	launchers, err := channel.Listener(os.NewFile(ownFD, "control"))
	if err != nil {
		return err
	}
	if err := pivotToMinimalRoot(); err != nil {
		return fmt.Errorf("leaving the host's files: %w", err)
	}
	debug.SetMemoryLimit(sidecarMemory)
	if err := errors.Join(confine.LowerLimit(unix.RLIMIT_DATA, 2*sidecarMemory), confine.LowerLimit(unix.RLIMIT_FSIZE, sidecarOutput)); err != nil {
		return err
	}
	if err := confine.Apply(confine.Sidecar); err != nil {
		return err
	}
	supervisor, err := channel.Connect(os.NewFile(channelFD, "channel"))
	if err != nil {
		return err
	}
	s := sidecar.New(sidecar.Environment{
		Wiring: wiring, Dial: dial.TCP, DialSandbox: supervisor.DialAgent, Rejected: supervisor.Rejected,
		Own: func(dst netip.AddrPort) bool { return isForbidden(dst, config.Ports, link.IsLocal) },
	})
	ready := os.NewFile(ReadyFD, "ready")
	if _, err := ready.Write([]byte{0}); err != nil {
		return err
	}
	_ = ready.Close()
	return s.Run(ctx, supervisor.Sockets, launchers)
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
