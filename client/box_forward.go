package client

import (
	"context"
	"net"
	"sync"

	"sallyport/internal/splice"
)

// Forward is a port on this machine's loopback that leads to one in a sandbox. Like any such port,
// it is open to every user of the machine.
type Forward struct {
	listener *net.TCPListener
	end      context.CancelFunc
	tasks    sync.WaitGroup
}

// Forward listens on a free port until it, or the box, is closed. Each connection is a Dial of port.
// If that fails, the connection is reset and the box's Logger is told why.
func (b *Box) Forward(port uint16) (*Forward, error) {
	if b.open.Err() != nil {
		return nil, net.ErrClosed
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancel(b.open)
	f := &Forward{listener: listener, end: end}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	f.tasks.Go(func() {
		defer listener.Close()
		for {
			local, err := listener.AcceptTCP()
			if err != nil {
				if ctx.Err() == nil {
					b.log.Warn("sallyport: a forward has ended", "port", port, "error", err)
				}
				return
			}
			f.tasks.Go(func() { b.carry(ctx, local, port) })
		}
	})
	return f, nil
}

func (b *Box) carry(ctx context.Context, local *net.TCPConn, port uint16) {
	remote, err := b.Dial(ctx, port)
	if err != nil {
		if ctx.Err() == nil {
			b.log.Warn("sallyport: a forwarded connection failed", "port", port, "error", err)
		}
		splice.Reset(local)
		return
	}
	defer context.AfterFunc(ctx, func() {
		splice.Abort(local)
		splice.Abort(remote)
	})()
	_ = splice.Run(local, remote, nil) // each side has been told
}

// Addr returns where to connect, as 127.0.0.1:PORT.
func (f *Forward) Addr() string { return f.listener.Addr().String() }

// URL returns Addr as an http URL.
func (f *Forward) URL() string { return "http://" + f.Addr() }

// Close stops listening, and cuts the connections.
func (f *Forward) Close() error {
	f.end()
	f.tasks.Wait()
	return nil
}
