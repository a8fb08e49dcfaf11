package egresstest

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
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
