package selftest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"sallyport/internal/version"
)

// eventLog prints all that it has seen on each line, so the last line is enough.
type eventLog struct {
	out  io.Writer
	mu   sync.Mutex
	seen []string
}

func (log *eventLog) note(event string) {
	log.mu.Lock()
	defer log.mu.Unlock()
	if !slices.Contains(log.seen, event) {
		log.seen = append(log.seen, event)
		_, _ = fmt.Fprintln(log.out, strings.Join(log.seen, " "))
	}
}

// Mock serves until ctx ends. It answers every name with its own address.
func Mock(ctx context.Context, out io.Writer) error {
	self, err := ownAddress()
	if err != nil {
		return err
	}
	log := &eventLog{out: out}
	failed := make(chan error, 8)
	serve := func(run func() error) { go func() { failed <- run() }() }
	listeners := map[int]net.Listener{}
	for _, port := range []int{80, 443, portDirect, portIPv6, portDead} {
		if listeners[port], err = net.Listen("tcp", ":"+strconv.Itoa(port)); err != nil {
			return err
		}
	}
	questions, dnsErr := net.ListenPacket("udp", ":53")
	packets, udpErr := net.ListenPacket("udp", ":"+strconv.Itoa(portUDP))
	if err := errors.Join(dnsErr, udpErr); err != nil {
		return err
	}

	web := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if visitor := r.URL.Query().Get("visitor"); visitor != "" {
			log.note("visitor:" + visitor)
			return
		}
		log.note("http:" + r.Host + r.URL.Path)
	})}
	serve(func() error { return web.Serve(listeners[80]) })
	hello := &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
		log.note("sni:" + h.ServerName)
		return nil, errors.New("the mock only records the name")
	}}
	serve(func() error { return accept(listeners[443], func(c net.Conn) { _ = tls.Server(c, hello).Handshake() }) })
	for _, port := range []int{portDirect, portIPv6, portDead} {
		serve(func() error { return accept(listeners[port], func(net.Conn) { log.note("tcp:" + strconv.Itoa(port)) }) })
	}
	serve(func() error {
		for {
			if _, _, err := packets.ReadFrom(make([]byte, 1)); err != nil {
				return err
			}
			log.note("udp:" + strconv.Itoa(portUDP))
		}
	})
	serve((&dns.Server{PacketConn: questions, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, m *dns.Msg) {
		q, reply := m.Question[0], new(dns.Msg).SetReply(m)
		log.note("dns:" + q.Name)
		if q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: self}}
		}
		_ = w.WriteMsg(reply)
	})}).ActivateAndServe)

	noteServices(log)
	log.note(VersionMark + version.Version)
	log.note(Listening)
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

// Beacon listens on a free port of one address, until ctx ends, and notes whether anything connects.
func Beacon(ctx context.Context, address string, out io.Writer) error {
	l, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	log := &eventLog{out: out}
	log.note(AddressMark + l.Addr().String())
	log.note(Listening)
	if err := accept(l, func(net.Conn) { log.note(Reached) }); ctx.Err() == nil {
		return err
	}
	return nil
}

func accept(l net.Listener, handle func(net.Conn)) error {
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

func ownAddress() (net.IP, error) {
	addrs, err := net.InterfaceAddrs()
	for _, a := range addrs {
		if n, ok := a.(*net.IPNet); ok && n.IP.To4() != nil && !n.IP.IsLoopback() {
			return n.IP, nil
		}
	}
	return nil, errors.Join(errors.New("the mock has no address"), err)
}
