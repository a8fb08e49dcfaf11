package egresstest

import (
	"bufio"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// ClientHello returns the record with which crypto/tls greets name. For the
// empty name it has no SNI.
func ClientHello(name string) string {
	client, server := net.Pipe()
	defer server.Close()
	go tls.Client(client, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() //nolint:errcheck // nobody answers
	header := make([]byte, 5)
	_, _ = io.ReadFull(server, header)
	body := make([]byte, int(header[3])<<8|int(header[4]))
	_, _ = io.ReadFull(server, body)
	return string(header) + string(body)
}

// BuildHello returns a ClientHello with these extensions, in records of at most size bytes.
func BuildHello(size int, extensions ...string) string {
	var records strings.Builder
	body := "\x03\x03" + string(make([]byte, 32)) + "\x00" + sized("\xc0\x2b") + "\x01\x00" + sized(strings.Join(extensions, ""))
	for part := range slices.Chunk([]byte("\x01\x00"+sized(body)), size) {
		records.WriteString("\x16\x03\x01" + sized(string(part)))
	}
	return records.String()
}

// Extension returns an extension that holds size zeros.
func Extension(kind uint16, size int) string {
	return string([]byte{byte(kind >> 8), byte(kind)}) + sized(string(make([]byte, size)))
}

// SNI returns the extension that names a server.
func SNI(name string) string { return "\x00\x00" + sized(sized("\x00"+sized(name))) }

func sized(s string) string { return string([]byte{byte(len(s) >> 8), byte(len(s))}) + s }

// NewSecureOrigin serves HTTP/1 and HTTP/2 over TLS, with the certificate that leaf
// gives for the name that it is greeted by.
func NewSecureOrigin(t testing.TB, leaf func(name string) (*tls.Certificate, error), h http.HandlerFunc) *Origin {
	o := &Origin{Listener: Listen(t)}
	s := &http.Server{Handler: h, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return leaf(hello.ServerName) },
	}}
	go s.ServeTLS(o, "", "") //nolint:errcheck // it fails only when closed
	t.Cleanup(func() { _ = s.Close() })
	return o
}

// Secure returns c after a TLS handshake.
func (c *Client) Secure(config *tls.Config) *Client {
	c.t.Helper()
	conn := tls.Client(c, config)
	if err := conn.Handshake(); err != nil {
		c.t.Fatalf("TLS handshake: %v", err)
	}
	return &Client{Conn: conn, t: c.t, in: bufio.NewReader(conn)}
}
