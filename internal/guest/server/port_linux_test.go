package server

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentclient"
	"sallyport/internal/egress/egresstest"
)

func listen(t *testing.T, loopback string) *net.TCPListener {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		t.Skipf("no loopback address %s: %v", loopback, err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func portOf(l *net.TCPListener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

// tunnel returns both ends of a connection through a reverse proxy and the agent.
func tunnel(t *testing.T, loopback string) (agentclient.Conn, *net.TCPConn) {
	l := listen(t, loopback)
	client, err := newRig(t).proxied().Dial(t.Context(), portOf(l))
	must(t, err)
	service, err := l.AcceptTCP()
	must(t, err)
	t.Cleanup(func() { _, _ = client.Close(), service.Close() })
	return client, service
}

func TestTunnelPassesHalfCloses(t *testing.T) {
	data := bytes.Repeat([]byte("0123456"), 1<<20)
	pass := func(t *testing.T, from, to agentclient.Conn) {
		sent := make(chan error)
		go func() {
			_, err := from.Write(data)
			sent <- errors.Join(err, from.CloseWrite())
		}()
		got, err := io.ReadAll(to)
		if must(t, errors.Join(err, <-sent)); !bytes.Equal(got, data) {
			t.Errorf("got %d bytes of %d", len(got), len(data))
		}
	}
	t.Run("client first", func(t *testing.T) {
		client, service := tunnel(t, "127.0.0.1")
		pass(t, client, service)
		pass(t, service, client)
	})
	t.Run("service first, on IPv6", func(t *testing.T) {
		client, service := tunnel(t, "::1")
		pass(t, service, client)
		pass(t, client, service)
	})
}

func TestTunnelPassesResets(t *testing.T) {
	wantReset := func(t *testing.T, r io.Reader) {
		if _, err := io.ReadAll(r); !errors.Is(err, unix.ECONNRESET) {
			t.Errorf("got %v, want a reset", err)
		}
	}
	t.Run("from the client", func(t *testing.T) {
		client, service := tunnel(t, "127.0.0.1")
		must(t, client.Close())
		wantReset(t, service)
	})
	t.Run("from the service, under an upload", func(t *testing.T) {
		client, service := tunnel(t, "127.0.0.1")
		go func() { _, _ = io.Copy(client, zeros{}) }()
		_, err := io.CopyN(io.Discard, service, 1<<20)
		must(t, errors.Join(err, service.SetLinger(0), service.Close()))
		wantReset(t, client)
	})
}

func TestDialToAClosedPort(t *testing.T) {
	if _, err := newRig(t).Dial(t.Context(), egresstest.ReservePort(t).Port()); err == nil || !strings.Contains(err.Error(), "nothing listens") {
		t.Errorf("got %v", err)
	}
}
