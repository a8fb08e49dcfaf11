package sniff_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"

	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/egress/sniff"
)

// replay is a client that has sent all it will.
type replay struct {
	net.Conn
	io.Reader
}

func (r replay) Read(p []byte) (int, error) { return r.Reader.Read(p) }
func (replay) Write(p []byte) (int, error)  { return len(p), nil }

// serverName returns the SNI that crypto/tls reads in b, if it reads a hello.
func serverName(b []byte) (name string, ok bool) {
	_ = tls.Server(replay{Reader: bytes.NewReader(b)}, &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
		name, ok = h.ServerName, true
		return nil, errors.New("enough")
	}}).Handshake()
	return name, ok
}

func seed(f *testing.F) {
	const warning, rest = "\x15\x03\x01\x00\x02\x01\x5a", " HTTP/1.1\r\nHost: a.test\r\n\r\n"
	split := et.BuildHello(20, et.Extension(0xfe0d, 9), et.SNI("a.test"))
	oddVersion := "\x16\x00\x00" + split[3:]
	for _, s := range []string{
		et.ClientHello("a.test"), et.BuildHello(99), et.BuildHello(1, et.SNI("a.test")), split, oddVersion,
		et.BuildHello(99, et.SNI("a.test"), et.SNI("b.test")), warning + split, "\x15\x00" + warning[2:] + split,
		oddVersion[:25] + warning + oddVersion[25:],
		"GET /" + rest, "\r\nOPTIONS *" + rest, "SSH-2.0-x /" + rest, "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA /" + rest,
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "SSH-2.0-OpenSSH_9.2 Debian\r\n", "GET /\n", "EHLO a.test\r\n", "\x00\x00\x00\x08",
	} {
		f.Add([]byte(s))
	}
}

// Whatever a server would read a name in must not pass as raw, nor under another name.
func FuzzClassifyAgreesWithServers(f *testing.F) {
	seed(f)
	f.Fuzz(func(t *testing.T, b []byte) {
		got := sniff.Classify(b)
		if name, ok := serverName(b); ok && (got.Protocol != sniff.TLS || got.Certainty != sniff.Settled || !got.Malformed && got.Name != name) {
			t.Errorf("got %+v, but crypto/tls reads a hello for %q", got, name)
		}
		req, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(bytes.TrimLeft(b, "\r\n"))))
		if err == nil && (got.Protocol != sniff.HTTP && got.Protocol != sniff.H2C || got.Certainty != sniff.Settled) {
			t.Errorf("got %+v, but net/http reads a request for %q", got, req.Host)
		}
	})
}

// Where the bytes are split must not change the verdict.
func FuzzClassifyStaysSettled(f *testing.F) {
	seed(f)
	f.Fuzz(func(t *testing.T, b []byte) {
		b = b[:min(len(b), 2048)]
		whole := sniff.Classify(b)
		for n := range b {
			part := sniff.Classify(b[:n:n])
			if part.Protocol == sniff.HTTP && part.Name == "" {
				part.Name = whole.Name // a Host is reported once it has arrived
			}
			if part.Certainty == sniff.Settled && part != whole {
				t.Fatalf("%d bytes give %+v, and all give %+v", n, part, whole)
			}
		}
	})
}

func TestOrdinaryOpenings(t *testing.T) {
	for opening, want := range map[string]sniff.Result{
		et.ClientHello("a.test"):               {Protocol: sniff.TLS, Name: "a.test"},
		"GET / HTTP/1.1\r\nhost: a.test\r\n":   {Protocol: sniff.HTTP, Name: "a.test"},
		"PRI * HTTP/2.0\r\n":                   {Protocol: sniff.H2C},
		"SSH-2.0-OpenSSH_9.2 Debian\r\n":       {Protocol: sniff.SSH},
		"SSH-2.0-libssh/0.9\r\n":               {Protocol: sniff.SSH},
		"OPTIONS rtsp://a.test/ RTSP/1.0\r\n":  {Protocol: sniff.Raw},
		"*2\r\n$3\r\nGET\r\n$2\r\n/a\r\n":      {Protocol: sniff.Raw},
		"GET key\r\n":                          {Protocol: sniff.Raw},
		"\x16\x01\x00\x00\x01\x00\x00\x00\x00": {Protocol: sniff.Raw},
	} {
		if want.Certainty = sniff.Settled; sniff.Classify([]byte(opening)) != want {
			t.Errorf("%.40q is %+v, want %+v", opening, sniff.Classify([]byte(opening)), want)
		}
	}
}
