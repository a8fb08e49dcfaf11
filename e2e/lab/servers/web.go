package servers

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// webServer serves HTTP/1.1 and, under TLS, HTTP/2:
//
//	/echo             the request's body
//	/bytes/{n}        n zero bytes
//	/endless          a slow download that outlasts any test
//	/redirect?to=URL  a 302
//	/ws               a websocket that echoes, with the subprotocol "echo" if asked
//	anything else     "hello from HOST over PROTOCOL"
func (w *world) webServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(rw, "hello from %s over %s\n", r.Host, r.Proto)
	})
	mux.HandleFunc("/echo", echoBody)
	mux.HandleFunc("/bytes/{n}", sendBytes)
	mux.HandleFunc("/endless", sendEndlessly)
	mux.HandleFunc("/redirect", func(rw http.ResponseWriter, r *http.Request) {
		http.Redirect(rw, r, r.URL.Query().Get("to"), http.StatusFound)
	})
	mux.HandleFunc("/ws", echoWebsocket)

	return &http.Server{
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			from, _ := net.ResolveTCPAddr("tcp", r.RemoteAddr)
			to := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
			w.arrived(HTTP, from, to, fmt.Sprintf("%s %s %s%s", r.Proto, r.Method, r.Host, r.RequestURI))
			mux.ServeHTTP(rw, r)
		}),
		TLSConfig: &tls.Config{
			// Naming h2 makes Serve, which shares this server, set up HTTP/2 as ServeTLS does.
			NextProtos: []string{"h2", "http/1.1"},
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				w.arrived(TLS, hello.Conn.RemoteAddr(), hello.Conn.LocalAddr(), hello.ServerName)
				return w.ca.issue(hello.ServerName, hello.Conn.LocalAddr().(*net.TCPAddr).IP)
			},
		},
	}
}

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
