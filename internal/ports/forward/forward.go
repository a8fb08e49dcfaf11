// Package forward leads a port on the host's loopback into a sandbox. The daemon uses it
// for a spec's ports, and the command line for its own.
package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"sallyport/internal/agentclient"
	"sallyport/internal/errkind"
	"sallyport/internal/spec"
	"sallyport/internal/splice"
)

const (
	// maxForwarded bounds the connections that are open through one forwarded port.
	maxForwarded = 512
	dialTimeout  = time.Minute
)

// Listen opens the host's end of p. It refuses the launcher's own ports even
// when they are free: a page served there could read the browser's admin token.
func Listen(p spec.Port, reserved func(uint16) bool) (*net.TCPListener, error) {
	hint := fmt.Sprintf("choose another, as in 0:%d for any free one", p.Sandbox)
	if p.Host != 0 && reserved(p.Host) {
		return nil, errkind.Invalid.Errorf("port %d is the launcher's own; %s", p.Host, hint)
	}
	l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), p.Host)))
	if err != nil {
		return nil, errkind.Conflict.Errorf("cannot forward port %d: %w; %s", p.Host, err, hint)
	}
	return l, nil
}

// Serve relays l's connections to a port on the sandbox's loopback, until l is
// closed. failed is told of each connection that could not be made.
func Serve(ctx context.Context, l *net.TCPListener, c *agentclient.Client, port uint16, failed func(error)) {
	room := make(chan struct{}, maxForwarded)
	for {
		room <- struct{}{}
		conn, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		go func() {
			defer func() { <-room }()
			if err != nil { // out of descriptors
				time.Sleep(time.Second)
				return
			}
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			inside, err := c.Dial(ctx, port)
			if err != nil {
				splice.Reset(conn)
				failed(err)
				return
			}
			_ = splice.Run(conn, inside, nil) // both peers have been told
		}()
	}
}
