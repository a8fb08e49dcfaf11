package web

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"testing"

	"sallyport/internal/egress/gate"
)

const curlsConnect = "CONNECT pypi.test:443 HTTP/1.1\r\nHost: pypi.test:443\r\nUser-Agent: curl/8.5.0\r\nProxy-Connection: Keep-Alive\r\n\r\n"

// sentConn has sent all that it will.
type sentConn struct {
	net.Conn
	sent io.Reader
}

func (c sentConn) Read(p []byte) (int, error)  { return c.sent.Read(p) }
func (c sentConn) Write(p []byte) (int, error) { return len(p), nil }

// byNetHTTP returns the CONNECT that a server of net/http finds in b, or nil.
func byNetHTTP(b []byte) (request *Connect) {
	pipe, _ := net.Pipe()
	sent, done := bytes.NewReader(b), make(chan struct{})
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer close(done)
			_, buffered, _ := http.NewResponseController(w).Hijack()
			early, _ := io.ReadAll(buffered)
			if target, err := (&session{client: new(gate.Client)}).targetOf(r); err == nil && r.Method == http.MethodConnect {
				request = &Connect{Target: target, Early: early, version: r.Proto}
			}
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(done)
			}
		},
	}
	_ = server.Serve(&handoff{sentConn{pipe, sent}})
	<-done
	return request
}

func agreeOnConnect(t *testing.T, b []byte) {
	got := usualConnect(b)
	if got == nil {
		return
	}
	if want := byNetHTTP(b); want == nil || got.Target != want.Target || got.version != want.version || !bytes.Equal(got.Early, want.Early) {
		t.Errorf("in %q it finds %+v, and net/http %+v", b, got, want)
	}
}

func FuzzUsualConnectAgreesWithNetHTTP(f *testing.F) {
	for _, seed := range []string{
		curlsConnect, curlsConnect + "\x16\x03\x01", curlsConnect + curlsConnect,
		"CONNECT 192.0.2.1:22 HTTP/1.0\r\nhost: 192.0.2.1:22\r\n\r\n",
		"CONNECT a.test:1 HTTP/1.1\r\nHost: a.test:1\r\nHost: a.test:1\r\n\r\n",
		"CONNECT a.test:1 HTTP/1.1\r\nAccept\r\n\r\n", "CONNECT a.test:1 HTTP/1.1\r\nExpect: more\r\n\r\n",
		"CONNECT a.test:1 HTTP/1.1\r\nproxy-connectİon: x\r\n\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(agreeOnConnect)
}

func TestUsualConnectAgreesWithNetHTTPAfterAnyOneEdit(t *testing.T) {
	if got := usualConnect([]byte(curlsConnect)); got == nil || got.Target.String() != "pypi.test:443" {
		t.Fatalf("curl's request gave %+v", got)
	}
	for at := range len(curlsConnect) {
		for _, text := range []string{"", "\x00", "\t", "\n", "\r", "\r\n", " ", ":", "%", "@", "/", "0", "A", "\x7f", "\xff"} {
			agreeOnConnect(t, []byte(curlsConnect[:at]+text+curlsConnect[at:]))
			agreeOnConnect(t, []byte(curlsConnect[:at]+text+curlsConnect[at+1:]))
		}
	}
}
