package servers

import (
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// webServer serves HTTP/1.1 and, under TLS, HTTP/2:
//
//	/echo             the request's body
//	/bytes/{n}        n zero bytes
//	/noise/{n}        n bytes of Noise
//	/digest           the Digest of the request's body
//	/headers          the request's headers
//	/authorization    the Digest of that header
//	/page             a page whose script uses fetch and a websocket
//	/endless          a slow download that outlasts any test
//	/redirect?to=URL  a 302
//	/ws               a websocket that echoes, with the subprotocol "echo" if asked
//	/NAME.git         a git repository
//	/simple/ etc.     the registries of addRegistries
//	anything else     "hello from HOST over PROTOCOL"
func (w *world) webServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(rw, "hello from %s over %s\n", r.Host, r.Proto)
	})
	mux.HandleFunc("/echo", echoBody)
	mux.HandleFunc("/bytes/{n}", sendBytes)
	mux.HandleFunc("/noise/{n}", sendNoise)
	mux.HandleFunc("/digest", func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, Digest(r.Body)) })
	mux.HandleFunc("/headers", func(rw http.ResponseWriter, r *http.Request) { _ = r.Header.Write(rw) })
	mux.HandleFunc("/authorization", func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprint(rw, Digest(strings.NewReader(r.Header.Get("Authorization"))))
	})
	mux.HandleFunc("/page", func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, page) })
	mux.HandleFunc("/endless", sendEndlessly)
	mux.HandleFunc("/redirect", func(rw http.ResponseWriter, r *http.Request) {
		http.Redirect(rw, r, r.URL.Query().Get("to"), http.StatusFound)
	})
	mux.HandleFunc("/ws", echoWebsocket)
	addRegistries(mux)

	// Naming h2 makes Serve, which shares this server, set up HTTP/2 as ServeTLS does.
	return w.httpServer(func(rw http.ResponseWriter, r *http.Request) {
		w.arrived(HTTP, remoteAddr(r), localAddr(r), fmt.Sprintf("%s %s %s%s", r.Proto, r.Method, r.Host, r.RequestURI))
		if handler, ok := w.handlers.Load(w.hostAt(localAddr(r))); ok {
			handler.(http.Handler).ServeHTTP(rw, r)
			return
		}
		r.URL.Path = strings.ReplaceAll(r.URL.Path, "/./", "/") // apt asks for /debian/./Release
		if git := gitPath.FindStringSubmatch(r.URL.Path); git != nil {
			w.serveGit(rw, r, git[1], git[2])
		} else {
			mux.ServeHTTP(rw, r)
		}
	}, "h2", "http/1.1")
}

// passOn sends requests, websockets too, to a port where a test listens.
func passOn(port string) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", net.JoinHostPort(HostSide.String(), port)
		},
		Transport: &http.Transport{DisableCompression: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
}

// httpServer returns a server that has a certificate for any name.
func (w *world) httpServer(handler http.HandlerFunc, protocols ...string) *http.Server {
	return &http.Server{
		Handler:  handler,
		ErrorLog: log.New(io.Discard, "", 0), // clients give up on handshakes all the time
		TLSConfig: &tls.Config{
			NextProtos: protocols,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				w.arrived(TLS, hello.Conn.RemoteAddr(), hello.Conn.LocalAddr(), hello.ServerName)
				return w.ca.issue(hello.ServerName, hello.Conn.LocalAddr().(*net.TCPAddr).IP)
			},
		},
	}
}

func localAddr(r *http.Request) net.Addr {
	return r.Context().Value(http.LocalAddrContextKey).(net.Addr)
}

func remoteAddr(r *http.Request) net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(r.RemoteAddr))
}

// Noise returns the n bytes that /noise/{n} sends. Unlike zeros, they show a
// piece that was repeated or moved.
func Noise(n int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), n) }

// Digest returns what /digest answers to a body: its size and checksum.
func Digest(body io.Reader) string {
	sum := crc32.NewIEEE()
	n, _ := io.Copy(sum, body) // an error shows as a short count
	return fmt.Sprintf("%d %x\n", n, sum.Sum32())
}

func sendNoise(rw http.ResponseWriter, r *http.Request) {
	n, _ := strconv.ParseInt(r.PathValue("n"), 10, 64)
	rw.Header().Set("Content-Length", r.PathValue("n"))
	_, _ = io.Copy(rw, Noise(n))
}

// page passes a greeting through a websocket, and puts the echo in a request for /report.
const page = `<!DOCTYPE html><title>lab</title><body><script>
fetch("/").then(r => r.text()).then(text => {
	const ws = new WebSocket(location.origin.replace("http", "ws") + "/ws", "echo");
	ws.onopen = () => ws.send(text);
	ws.onmessage = e => fetch("/report?" + encodeURI(ws.protocol + " " + e.data.trim()));
});
</script>`

func echoBody(rw http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(rw).EnableFullDuplex() // HTTP/2 always is
	_, _ = io.Copy(rw, r.Body)
}

func sendBytes(rw http.ResponseWriter, r *http.Request) {
	left, err := strconv.Atoi(r.PathValue("n"))
	if err != nil || left < 0 {
		http.Error(rw, "want a number of bytes", http.StatusBadRequest)
		return
	}
	rw.Header().Set("Content-Length", strconv.Itoa(left))
	for chunk := make([]byte, 64<<10); left > 0; left -= len(chunk) {
		if _, err := rw.Write(chunk[:min(left, len(chunk))]); err != nil {
			return
		}
	}
}

func sendEndlessly(rw http.ResponseWriter, r *http.Request) {
	line := strings.Repeat(".", 1023) + "\n"
	for end := time.Now().Add(10 * time.Minute); time.Now().Before(end); {
		if _, err := io.WriteString(rw, line); err != nil || http.NewResponseController(rw).Flush() != nil {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func echoWebsocket(rw http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{Subprotocols: []string{"echo"}}).Upgrade(rw, r, nil)
	if err != nil {
		return // Upgrade has replied
	}
	defer conn.Close()
	for {
		kind, message, err := conn.ReadMessage()
		if err != nil || conn.WriteMessage(kind, message) != nil {
			return
		}
	}
}
