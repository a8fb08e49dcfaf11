package client_test

import (
	"io"
	"net"
	"net/http"
	"testing"

	"sallyport/api"
	"sallyport/client"
)

func TestDial(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	must(r.keyed.CreateSandbox(ctx, api.CreateRequest{ID: "a"}))
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = io.WriteString(conn, "you said ")
			said, _ := io.ReadAll(conn)
			_, _ = conn.Write(said)
			conn.Close()
		}
	}()
	for _, c := range []*client.Client{r.keyed, r.local} {
		conn := must(c.Sandbox("a").Dial(ctx, l.Addr().(*net.TCPAddr).AddrPort().Port()))
		must(io.WriteString(conn, "this"))
		must(0, conn.CloseWrite())
		want(t, "the answer", readAll(conn, nil), "you said this")
		want(t, "port 0", status(c.Sandbox("a").Dial(ctx, 0)), http.StatusBadRequest)
	}
}
