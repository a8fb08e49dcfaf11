package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
)

// Conn is a connection to a program in a sandbox.
type Conn interface {
	net.Conn
	// CloseWrite ends the program's input. Reading goes on.
	CloseWrite() error
}

// Dial connects to a port on the sandbox's loopback, through the daemon's own listener, so it
// works from another machine too. ctx bounds only the opening. Until it is closed, the
// connection counts as one of the key's requests, and keeps the sandbox from being idle.
func (s *Sandbox) Dial(ctx context.Context, port uint16) (Conn, error) {
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn = info.Conn }})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.client.baseURL+s.path(fmt.Sprintf("/ports/%d/tunnel", port)), nil)
	if err != nil {
		return nil, err
	}
	req.Header = s.client.header.Clone()
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", "tcp")
	// HTTP/2, which the client's own transport may speak, has no upgrades.
	transport := &http.Transport{DialContext: s.client.transport.DialContext, DisableCompression: true, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return nil, readError(resp)
	}
	if raw, ok := conn.(Conn); ok {
		return tunnel{raw, resp.Body}, nil
	}
	return nil, errors.Join(errors.New("the connection to the daemon cannot be half-closed"), resp.Body.Close())
}

// tunnel reads through the reply's body, which holds any bytes that came with the headers.
type tunnel struct {
	Conn
	body io.Reader
}

func (t tunnel) Read(p []byte) (int, error) { return t.body.Read(p) }
