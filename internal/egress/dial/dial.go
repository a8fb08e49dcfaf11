// Package dial opens upstream connections: to checked addresses, or through a
// parent proxy. It judges nothing, and resolves no name that a sandbox chose.
package dial

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"sallyport/internal/splice"
)

// stagger is the head start that each address has over the next (RFC 8305).
const stagger = 250 * time.Millisecond

// Conn is an upstream connection.
type Conn = splice.NetConn

// Func opens a connection to one address.
type Func func(ctx context.Context, dst netip.AddrPort) (Conn, error)

// dialer probes a silent connection, which keeps it in the tables of any NAT on the
// way. When to give up is left to the system, as each setting costs a system call.
var dialer = net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: -1, Count: -1}}

// TCP is the Func for real networks.
func TCP(ctx context.Context, dst netip.AddrPort) (Conn, error) {
	// Not DialTCP, which binds before it connects, and so runs out of ports under load.
	conn, err := dialer.DialContext(ctx, "tcp", dst.String())
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

var loopback = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// Loopback connects to a port on this machine, by IPv4 or IPv6.
func Loopback(ctx context.Context, port uint16) (Conn, error) {
	conn, _, err := Func(TCP).First(ctx, loopback, port)
	return conn, err
}

type attempt struct {
	conn Conn
	dst  netip.AddrPort
	err  error
}

// First returns the first of addrs to accept a connection. It tries them all,
// alternating between families, and starts the next when one fails or is slow.
func (open Func) First(ctx context.Context, addrs []netip.Addr, port uint16) (Conn, netip.AddrPort, error) {
	if len(addrs) == 1 {
		dst := netip.AddrPortFrom(addrs[0], port)
		conn, err := open(ctx, dst)
		return conn, dst, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, won := make(chan attempt), make(chan struct{})
	defer close(won)

	failed := attempt{err: errors.New("no address to dial")}
	for queue, running := interleave(addrs), 0; len(queue) > 0 || running > 0; {
		var next <-chan time.Time
		if len(queue) > 0 {
			go open.try(ctx, netip.AddrPortFrom(queue[0], port), results, won)
			queue, running, next = queue[1:], running+1, time.After(stagger)
		}
		select {
		case <-next:
		case a := <-results:
			running--
			if a.err == nil {
				return a.conn, a.dst, nil
			}
			// A family that is switched off says nothing about the host.
			if !failed.dst.IsValid() || errors.Is(failed.err, syscall.ENETUNREACH) || errors.Is(failed.err, syscall.EADDRNOTAVAIL) {
				failed = a
			}
		}
	}
	return nil, failed.dst, failed.err
}

func (open Func) try(ctx context.Context, dst netip.AddrPort, results chan<- attempt, won <-chan struct{}) {
	conn, err := open(ctx, dst)
	select {
	case results <- attempt{conn, dst, err}:
	case <-won:
		if err == nil {
			_ = conn.Close()
		}
	}
}

func interleave(addrs []netip.Addr) (out []netip.Addr) {
	v4 := slices.DeleteFunc(slices.Clone(addrs), netip.Addr.Is6)
	v6 := slices.DeleteFunc(slices.Clone(addrs), netip.Addr.Is4)
	for i := range max(len(v4), len(v6)) {
		if i < len(v4) {
			out = append(out, v4[i])
		}
		if i < len(v6) {
			out = append(out, v6[i])
		}
	}
	return out
}
