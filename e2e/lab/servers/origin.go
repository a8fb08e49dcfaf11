package servers

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
)

// serveOrigin opens every port of one address.
func (w *world) serveOrigin(addr netip.Addr, web, parent *http.Server) error {
	serveTLS := func(l net.Listener) error { return web.ServeTLS(l, "", "") }
	for port, serve := range map[int]func(net.Listener) error{
		SSHPort:      w.serveSSH,
		ProxyPort:    parent.Serve,
		TLSProxyPort: func(l net.Listener) error { return parent.ServeTLS(l, "", "") },
		80:           web.Serve,
		AltHTTPPort:  web.Serve,
		443:          serveTLS,
		AltTLSPort:   serveTLS,
		EchoPort:     func(l net.Listener) error { return w.serveRaw(l, "") },
		GreeterPort:  func(l net.Listener) error { return w.serveRaw(l, Greeting) },
	} {
		l, err := net.Listen("tcp4", hostPort(addr, port))
		if err != nil {
			return err
		}
		w.spawn(func() error { return serve(recordingListener{l, w.journal}) })
	}

	udp, err := net.ListenPacket("udp4", hostPort(addr, EchoPort))
	if err != nil {
		return err
	}
	w.spawn(func() error { return w.echoUDP(udp) })

	icmp, err := net.ListenPacket("ip4:icmp", addr.String())
	if err != nil {
		return err
	}
	w.spawn(func() error { return w.watchICMP(icmp) })
	return nil
}

func (w *world) serveRaw(l net.Listener, greeting string) error {
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go w.echo(conn, greeting)
	}
}

func (w *world) echo(conn net.Conn, greeting string) {
	defer conn.Close()
	if _, err := io.WriteString(conn, greeting); err != nil {
		return
	}
	first := make([]byte, 4096)
	n, err := conn.Read(first)
	if err != nil {
		return
	}
	w.arrived(Data, conn.RemoteAddr(), conn.LocalAddr(), string(first[:n]))
	if _, err := conn.Write(first[:n]); err == nil {
		_, _ = io.Copy(conn, conn)
	}
}

func (w *world) echoUDP(conn net.PacketConn) error {
	buf := make([]byte, 2048)
	for {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			return err
		}
		w.arrived(UDP, from, conn.LocalAddr(), string(buf[:n]))
		_, _ = conn.WriteTo(buf[:n], from)
	}
}

// watchICMP records pings. The kernel answers them, perhaps a moment sooner.
func (w *world) watchICMP(conn net.PacketConn) error {
	const echoRequest = 8
	buf := make([]byte, 2048)
	for {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			return err
		}
		if n > 0 && buf[0] == echoRequest {
			w.arrived(ICMP, from, conn.LocalAddr(), "")
		}
	}
}

// recordingListener records the start and the end of each connection.
type recordingListener struct {
	net.Listener
	journal *journal
}

func (l recordingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	record := func(kind Kind) { l.journal.arrived(kind, conn.RemoteAddr(), conn.LocalAddr(), "") }
	record(TCP)
	return &recordedConn{conn, sync.OnceFunc(func() { record(Closed) })}, nil
}

type recordedConn struct {
	net.Conn
	closed func()
}

func (c *recordedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
