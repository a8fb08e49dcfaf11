package servers

import (
	"context"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
)

// ProxyCredentials is the USER:PASSWORD that the parent proxy wants.
const ProxyCredentials = "lab:s3cret"

// parentProxy is a forward proxy as a company runs one: it wants credentials,
// and takes names only. It leads to registered hosts, with no lookup.
func (w *world) parentProxy() *http.Server {
	forward := &httputil.ReverseProxy{
		Rewrite:   func(*httputil.ProxyRequest) {},
		Transport: &http.Transport{DialContext: w.dialHost, DisableKeepAlives: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	authorization := "Basic " + base64.StdEncoding.EncodeToString([]byte(ProxyCredentials))
	return w.httpServer(func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != authorization {
			rw.Header().Set("Proxy-Authenticate", "Basic")
			rw.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		w.arrived(Proxied, remoteAddr(r), localAddr(r), r.Method+" "+r.RequestURI)
		if r.Method == http.MethodConnect {
			w.tunnel(rw, r)
		} else {
			forward.ServeHTTP(rw, r)
		}
	}, "http/1.1")
}

func (w *world) dialHost(ctx context.Context, _, target string) (net.Conn, error) {
	name, port, _ := strings.Cut(target, ":")
	host, addr := w.resolve(name)
	if host == "" {
		return nil, &net.DNSError{Name: name, Err: "not a host of the lab"}
	}
	// The origin can tell the parent's connections by this address.
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: Main.AsSlice()}}
	return dialer.DialContext(ctx, "tcp4", net.JoinHostPort(addr.String(), port))
}

func (w *world) tunnel(rw http.ResponseWriter, r *http.Request) {
	origin, err := w.dialHost(r.Context(), "", r.Host)
	if err != nil {
		http.Error(rw, err.Error(), http.StatusBadGateway)
		return
	}
	defer origin.Close()
	client, buffered, err := http.NewResponseController(rw).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(origin, buffered.Reader)
		_ = origin.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, origin)
}
