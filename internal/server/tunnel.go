package server

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"sallyport/internal/ports"
	"sallyport/internal/sandbox"
	"sallyport/internal/splice"
)

// serveTunnel turns the request's connection into one to a port on the sandbox's loopback. It
// returns when that ends, so that a tunnel counts as a request of its client and as use of the sandbox.
func serveTunnel(w http.ResponseWriter, r *http.Request, sb *sandbox.Sandbox) error {
	port, err := strconv.ParseUint(r.PathValue("port"), 10, 16)
	if err != nil {
		return failf(http.StatusBadRequest, "%.20q is not a port from 1 to 65535", r.PathValue("port"))
	}
	upgrades := httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") && httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "tcp")
	if !upgrades || r.Method != http.MethodGet || r.ContentLength != 0 {
		return failf(http.StatusBadRequest, "a tunnel needs a GET without a body, with the headers 'Connection: Upgrade' and 'Upgrade: tcp'; a reverse proxy must pass them on")
	}
	inside, err := ports.Dial(r.Context(), sb, uint16(port))
	if err != nil {
		return err
	}
	defer inside.Close()
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	client := conn.(splice.Conn) // the listeners are TCP and unix
	// The request's context ends when the admin's token is rotated.
	cut := func() { splice.Reset(client); splice.Reset(inside) }
	defer context.AfterFunc(r.Context(), cut)()
	defer context.AfterFunc(sb.Context(), cut)()

	_ = conn.SetDeadline(time.Time{}) // a failure shows in the write
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"); err == nil {
		_ = splice.Run(client, inside, early) // both peers have been told
	}
	return nil
}
