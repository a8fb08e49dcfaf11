// Package servers is the world inside the lab: a resolver and origins that
// record whatever reaches them, and a control API that reports it.
//
// Each registered host has an address of its own, so even a connection that
// carries no bytes is charged to the one test that knows that address.
package servers

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
)

// Ports that every origin serves, besides HTTP on 80 and TLS on 443.
const (
	EchoPort     = 7000 // TCP and UDP: sends back what it gets
	GreeterPort  = 7001 // TCP: sends Greeting first, then echoes
	AltHTTPPort  = 8080
	AltTLSPort   = 8443
	SSHPort      = 22   // git, for any user and with no key
	ProxyPort    = 3128 // a parent proxy that wants ProxyCredentials
	TLSProxyPort = 3129 // the same under TLS
)

// ControlPort is where Main serves the control API:
//
//	GET    /ca.pem        the root of every origin's certificate
//	PUT    /hosts/{name}  gives name and its subdomains an address, and returns it
//	DELETE /hosts/{name}  frees the address
//	PUT    /hosts/{name}/{port}  passes its HTTP requests on to that port of HostSide
//	GET    /hosts/{name}  what has reached that host, or been asked about it
//	GET    /events        what has reached anything
//	GET    /routes        the destination of each IPv4 route that the servers have
const ControlPort = 9000

// Greeting is the line that GreeterPort sends before it reads.
const Greeting = "220 the server speaks first\n"

// world is the state that the servers share.
type world struct {
	*journal
	ca *authority
	// handlers has the http.Handler of each host whose requests a test answers.
	handlers sync.Map
	// failed receives the error of the first server to stop.
	failed chan error
}

// Run serves until a server fails. It needs NET_ADMIN and NET_RAW, git, and an eth0
// that has the address Main. The control API opens last.
func Run() error {
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	pool, err := claimAddresses()
	if err != nil {
		return err
	}
	w := &world{journal: newJournal(pool), ca: ca, failed: make(chan error, 1)}
	web, parent := w.webServer(), w.parentProxy()
	for _, addr := range append([]netip.Addr{Main}, pool...) {
		if err := w.serveOrigin(addr, web, parent); err != nil {
			return err
		}
	}
	if err := w.serveDNS(); err != nil {
		return err
	}
	w.spawn(func() error { return http.ListenAndServe(hostPort(Main, ControlPort), w.control()) })
	return <-w.failed
}

// claimAddresses adds to eth0 the addresses that Docker leaves alone.
func claimAddresses() ([]netip.Addr, error) {
	eth0, err := netlink.LinkByName("eth0")
	if err != nil {
		return nil, fmt.Errorf("find eth0: %w", err)
	}
	var pool []netip.Addr
	for addr := Main; Subnet.Contains(addr.Next()); addr = addr.Next() {
		if Containers.Contains(addr) {
			continue
		}
		ipNet := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(Subnet.Bits(), addr.BitLen())}
		if err := netlink.AddrAdd(eth0, &netlink.Addr{IPNet: ipNet}); err != nil {
			return nil, fmt.Errorf("add %s: %w", addr, err)
		}
		pool = append(pool, addr)
	}
	return pool, nil
}

func (w *world) spawn(serve func() error) {
	go func() { w.failed <- serve() }()
}

func (w *world) control() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ca.pem", func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = rw.Write(w.ca.pem())
	})
	mux.HandleFunc("PUT /hosts/{name}", func(rw http.ResponseWriter, r *http.Request) {
		addr, ok := w.register(r.PathValue("name"))
		if !ok {
			http.Error(rw, "every address is taken", http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(rw).Encode(addr)
	})
	mux.HandleFunc("PUT /hosts/{name}/{port}", func(_ http.ResponseWriter, r *http.Request) {
		w.handlers.Store(r.PathValue("name"), passOn(r.PathValue("port")))
	})
	mux.HandleFunc("DELETE /hosts/{name}", func(_ http.ResponseWriter, r *http.Request) {
		w.handlers.Delete(r.PathValue("name"))
		w.release(r.PathValue("name"))
	})
	mux.HandleFunc("GET /hosts/{name}", func(rw http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(rw).Encode(w.of(r.PathValue("name")))
	})
	mux.HandleFunc("GET /events", func(rw http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(rw).Encode(w.all())
	})
	mux.HandleFunc("GET /routes", serveRoutes)
	return mux
}

func serveRoutes(rw http.ResponseWriter, _ *http.Request) {
	routes, err := netlink.RouteList(nil, syscall.AF_INET)
	if err != nil {
		http.Error(rw, err.Error(), http.StatusInternalServerError)
		return
	}
	var destinations []string
	for _, route := range routes {
		destinations = append(destinations, route.Dst.String())
	}
	_ = json.NewEncoder(rw).Encode(destinations)
}

func hostPort(addr netip.Addr, port int) string {
	return net.JoinHostPort(addr.String(), strconv.Itoa(port))
}
