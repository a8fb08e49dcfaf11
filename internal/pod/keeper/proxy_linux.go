package keeper

import (
	"context"
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"sallyport/internal/allowlist"
	"sallyport/internal/confine"
	"sallyport/internal/control"
	"sallyport/internal/egress/dial"
	"sallyport/internal/link"
	"sallyport/internal/link/channel"
	"sallyport/internal/pod"
	"sallyport/internal/sidecar"
)

// The descriptors that a proxy inherits.
const (
	readyFD   = 3 + iota // a pipe, which gets one byte once it serves
	channelFD            // a connection to channelSocket
	bridgesFD            // the listener at bridgeSocket
)

// RunProxy is the keeper's child, in the uplink's namespace. The kubelet ends ctx once the
// sandbox has exited, and the proxy then stays until the launcher has its last records.
func RunProxy(ctx context.Context, wiring control.Wiring) error {
	if os.Getppid() != 1 {
		return errors.New("this command is meant to be started by a pod's keeper")
	}
	if err := errors.Join(confine.LowerLimit(unix.RLIMIT_DATA, pod.ProxyMemoryLimit), confine.Apply(confine.Sidecar)); err != nil {
		return err
	}
	bridges, err := channel.Listener(os.NewFile(bridgesFD, "bridges"))
	if err != nil {
		return err
	}
	keeper, err := channel.Connect(os.NewFile(channelFD, "channel"))
	if err != nil {
		return err
	}
	s := sidecar.New(sidecar.Environment{
		Wiring: wiring, Dial: dial.TCP, DialSandbox: keeper.DialAgent, Rejected: keeper.Rejected, Own: isOwn, LinkLost: ctx.Done(),
	})
	ready := os.NewFile(readyFD, "ready")
	if _, err := ready.Write([]byte{0}); err != nil {
		return err
	}
	_ = ready.Close()

	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() {
		s.AwaitCollection()
		stop()
	})
	return s.Run(serving, keeper.Sockets, sidecar.BridgeListener{UnixListener: bridges})
}

// isOwn reports whether dst is the pod itself, which no policy may open.
func isOwn(dst netip.AddrPort) bool {
	addr := dst.Addr().Unmap()
	class := allowlist.Classify(addr)
	return class == allowlist.Loopback || class == allowlist.Unusable || link.Subnet.Contains(addr) || link.IsLocal(addr)
}
