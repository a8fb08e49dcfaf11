package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sallyport/internal/link"
	"sallyport/internal/spec"
)

const upgradeToTCP = "Connection: Upgrade\r\nUpgrade: tcp"

// greeter listens on the loopback, which the test's agents share. It speaks first, and then echoes.
func (r *workshop) greeter() uint16 {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	r.ok(err)
	r.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, "hello ")
				_, _ = io.Copy(conn, conn)
				_, _ = io.WriteString(conn, " bye")
			}()
		}
	}()
	return l.Addr().(*net.TCPAddr).AddrPort().Port()
}

// tunnel asks for one to the sandbox "a", and sends early with the request. rest is what follows the reply's headers.
func (r *workshop) tunnel(to *httptest.Server, port any, early string, headers ...string) (status int, conn *net.TCPConn, rest io.Reader) {
	r.Helper()
	conn, err := net.DialTCP("tcp", nil, to.Listener.Addr().(*net.TCPAddr))
	r.ok(err)
	r.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "GET /v1/sandboxes/a/ports/%v/tunnel HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s", port, strings.Join(headers, "\r\n"), early)
	r.ok(err)
	in := bufio.NewReader(conn)
	resp, err := http.ReadResponse(in, nil)
	r.ok(err)
	defer resp.Body.Close()
	return resp.StatusCode, conn, in
}

func TestATunnelCarriesBytesAndHalfCloses(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	status, conn, rest := r.tunnel(r.clients, r.greeter(), "early", asAlice, upgradeToTCP)
	bulk := strings.Repeat("\x00\xff0123456", 100_000)
	go func() {
		_, _ = io.WriteString(conn, bulk)
		_ = conn.CloseWrite()
	}()
	if got, err := io.ReadAll(rest); status != 101 || err != nil || string(got) != "hello early"+bulk+" bye" {
		t.Errorf("got %d, and %d bytes from %.20q on (%v)", status, len(got), got, err)
	}
}

func TestATunnelIsRefused(t *testing.T) {
	var exposed []uint16
	r := newWorkshop(t, func(s *spec.Spec) { s.Config.Tools.ExposedPorts = exposed })
	open, unlisted := r.greeter(), r.greeter()
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	r.ok(err)
	r.ok(closed.Close())
	exposed = []uint16{open, link.AgentPort, closed.Addr().(*net.TCPAddr).AddrPort().Port()}
	r.create(`{"id": "a"}`)
	for _, c := range []struct {
		status       int
		port         any
		key, upgrade string
	}{
		{101, open, asAlice, "Connection: keep-alive, upgrade\r\nUpgrade: TCP"},
		{404, open, asBob, upgradeToTCP},
		{401, open, "X-API-Key: none", upgradeToTCP},
		{403, open, asAlice, upgradeToTCP + "\r\nOrigin: http://page.test"},
		{400, open, asAlice, "Connection: Upgrade\r\nUpgrade: websocket"},
		{400, unlisted, asAlice, upgradeToTCP},
		{400, link.AgentPort, asAlice, upgradeToTCP},
		{400, 65536 + int(open), asAlice, upgradeToTCP},
		{503, exposed[2], asAlice, upgradeToTCP},
	} {
		if status, _, _ := r.tunnel(r.clients, c.port, "", c.key, c.upgrade); status != c.status {
			t.Errorf("%+v: got %d", c, status)
		}
	}
}

func TestATunnelEndsWithItsTokenOrSandbox(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	port := r.greeter()
	wantCut := func(to *httptest.Server, key string, end func()) {
		t.Helper()
		_, _, rest := r.tunnel(to, port, "", key, upgradeToTCP)
		_, err := io.ReadFull(rest, make([]byte, len("hello ")))
		r.ok(err)
		end()
		if _, err := io.ReadAll(rest); err == nil {
			t.Error("a tunnel that was cut looks complete")
		}
	}
	wantCut(r.network, r.bearer(), func() { r.ok(r.server.Token.Rotate()) })
	wantCut(r.clients, asAlice, func() { r.ask(204, "DELETE /v1/sandboxes/a", "", asAlice) })
}
