package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentproto/wire"
	"sallyport/internal/guest/httpjson"
)

const (
	dialTimeout = 5 * time.Second
	relayBuffer = 64 << 10
	// resetLinger is how long a client has to read up to a reset. Closing under its
	// writes would discard what is still on its way to it.
	resetLinger = 5 * time.Second
)

func getPort(w http.ResponseWriter, r *http.Request) (any, error) {
	port, err := strconv.ParseUint(r.PathValue("port"), 10, 16)
	if err != nil || port == 0 || !wantsUpgrade(r) {
		return nil, httpjson.Errorf(http.StatusBadRequest, "a tunnel needs a port from 1 to 65535 and an Upgrade to "+wire.Protocol)
	}
	service, err := dialLoopback(r.Context(), uint16(port))
	if err != nil {
		return nil, err
	}
	defer service.Close()
	if conn, err := upgrade(w); err == nil {
		(&portForward{client: conn, tunnel: wire.NewTunnel(conn), service: service}).run()
	}
	return httpjson.Sent{}, nil
}

func dialLoopback(ctx context.Context, port uint16) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	var first error
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addr, port))
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	if errors.Is(first, unix.ECONNREFUSED) {
		return nil, fmt.Errorf("nothing listens on port %d of the sandbox's loopback", port)
	}
	return nil, first
}

// portForward joins a tunnel to a service, passing on half-closes and resets. Errors
// from closing are ignored throughout: the other side learns of them by reading.
type portForward struct {
	client     net.Conn // under tunnel
	tunnel     *wire.Tunnel
	service    *net.TCPConn
	halfClosed atomic.Bool // we have closed the service's input
}

// run closes both connections. It returns when the client has closed the tunnel, or has had time to.
func (r *portForward) run() {
	sentToClient := make(chan struct{})
	go func() {
		defer close(sentToClient)
		r.copyToClient()
	}()
	if !r.copyToService() {
		// The service takes no more, but what it sent before must still be delivered.
		go func() {
			<-sentToClient
			_ = r.client.SetReadDeadline(time.Now().Add(resetLinger))
		}()
	}
	r.tunnel.AwaitClose()
	_ = r.client.Close()
	_ = r.service.Close()
	<-sentToClient
}

// copyToService carries the client's bytes, and reports false if the service refused them.
func (r *portForward) copyToService() bool {
	buf := make([]byte, relayBuffer)
	for {
		n, err := r.tunnel.Read(buf)
		if errors.Is(err, io.EOF) {
			r.halfClosed.Store(true)
			_ = r.service.CloseWrite()
			return true
		}
		if err != nil {
			_ = r.service.SetLinger(0) // closing then resets
			return true
		}
		if _, err := r.service.Write(buf[:n]); err != nil {
			return false
		}
	}
}

func (r *portForward) copyToClient() {
	_, err := io.CopyBuffer(r.tunnel, struct{ io.Reader }{r.service}, make([]byte, relayBuffer))
	if err == nil && !r.wasReset() {
		_ = r.tunnel.CloseWrite()
		return
	}
	if r.tunnel.Reset() != nil {
		// The client is gone, and copyToService may be stuck on a service that does not read.
		_ = r.service.SetLinger(0)
		_ = r.service.Close()
	}
	_ = r.client.SetReadDeadline(time.Now().Add(resetLinger))
}

// wasReset checks an EOF from the service. The kernel reports a reset only once, and
// if that was to a write, reads just end. But only a reset takes away the peer of a
// socket that we have not half-closed.
func (r *portForward) wasReset() bool {
	raw, err := r.service.SyscallConn()
	if err != nil {
		return true
	}
	var noPeer error
	if raw.Control(func(fd uintptr) { _, noPeer = unix.Getpeername(int(fd)) }) != nil {
		return true
	}
	return noPeer != nil && !r.halfClosed.Load()
}
