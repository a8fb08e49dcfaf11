package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/confine"
	"sallyport/internal/control"
	"sallyport/internal/egress"
	"sallyport/internal/egress/dial"
	"sallyport/internal/link"
)

const (
	// controlSocket is abstract, so it exists only in the sidecar's network
	// namespace, where the sandbox has no process.
	controlSocket = "@sallyport-control"
	joinTimeout   = 10 * time.Second
)

// RunContainer is the sidecar container's main process. It starts as root with
// NET_ADMIN, and reads nothing from anyone until it has given both up.
func RunContainer(ctx context.Context, wiring control.Wiring) error {
	if err := link.Firewall(wiring).Install(); err != nil {
		return err
	}
	orders, err := net.ListenUnix("unix", &net.UnixAddr{Name: controlSocket})
	if err != nil {
		return err
	}
	own, err := link.OpenSidecarEnd()
	if err != nil {
		return err
	}
	sockets, err := link.Listen(link.ExplicitPort, egress.Listen)
	if err != nil {
		return err
	}
	if err := confine.DropRoot(); err != nil {
		return fmt.Errorf("dropping privileges: %w", err)
	}
	joining, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	lost, err := link.Join(joining, own, link.KeeperSocket)
	if err != nil {
		return err
	}

	s := New(Environment{
		Wiring: wiring, Dial: dial.TCP, LinkLost: lost, Rejected: link.Rejected,
		DialSandbox: func(ctx context.Context, port uint16) (dial.Conn, error) {
			return dial.TCP(ctx, netip.AddrPortFrom(link.Sandbox, port))
		},
		Own: func(dst netip.AddrPort) bool {
			return link.Subnet.Contains(dst.Addr()) || allowlist.Classify(dst.Addr()) == allowlist.Loopback
		},
	})
	return s.Run(ctx, sockets, BridgeListener{orders})
}

// Run serves a sandbox on sockets, and launchers on orders, until ctx ends or a listener fails.
func (s *Sidecar) Run(ctx context.Context, sockets link.Sockets, orders net.Listener) error {
	failed := make(chan error, 4)
	go func() { failed <- s.Proxy.ServeTransparent(sockets.Transparent, link.OriginalDestination) }()
	go func() { failed <- s.Proxy.ServeExplicit(sockets.Explicit) }()
	go func() { failed <- s.Proxy.ServeDNS(sockets.DNSUDP, sockets.DNSTCP) }()
	go func() { failed <- s.serveOrders(ctx, orders) }()
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return errors.Join(errors.New("a listener stopped"), err)
	}
}

func (s *Sidecar) serveOrders(ctx context.Context, l net.Listener) error {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return err
		} else if err != nil { // out of descriptors
			time.Sleep(50 * time.Millisecond)
			continue
		}
		go func() {
			if err := s.Serve(ctx, conn); err != nil {
				slog.Warn("control stream refused", "error", err)
			}
		}()
	}
}
