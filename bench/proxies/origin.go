//go:build linux

package main

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/miekg/dns"

	"sallyport/internal/egress/egresstest"
)

const (
	originName = "origin.bench.test"
	originAddr = "198.51.100.2"
	resolver   = "127.0.0.1:53"
	bulkSize   = 2 << 30
	wantBulk   = 'B'
)

// hello is a real TLS hello. The origin answers it with one byte and does no
// cryptography, which would only hide what the proxies cost.
var hello = []byte(egresstest.ClientHello(originName))

func serveOrigin() error {
	tunnels, tunnelErr := net.Listen("tcp", originAddr+":443")
	web, webErr := net.Listen("tcp", originAddr+":80")
	questions, dnsErr := net.ListenPacket("udp", resolver)
	if err := errors.Join(tunnelErr, webErr, dnsErr); err != nil {
		return err
	}
	for _, serve := range []func() error{
		func() error { return serveTunnels(tunnels) },
		func() error { return http.Serve(web, http.HandlerFunc(servePage)) },
		(&dns.Server{PacketConn: questions, Handler: dns.HandlerFunc(answer)}).ActivateAndServe,
	} {
		go func() { _, _ = io.WriteString(os.Stderr, "the origin has stopped: "+serve().Error()+"\n") }()
	}
	return nil
}

var page, block = make([]byte, 512), make([]byte, 1<<20)

func servePage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(page)
}

func serveTunnels(l net.Listener) error {
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			buf := make([]byte, len(hello))
			if _, err := io.ReadFull(conn, buf); err != nil {
				return
			}
			_, _ = conn.Write(buf[:1])
			if n, _ := conn.Read(buf); n == 1 && buf[0] == wantBulk {
				for range bulkSize / len(block) {
					_, _ = conn.Write(block) // the client counts
				}
			}
		}()
	}
}

func answer(w dns.ResponseWriter, m *dns.Msg) {
	reply := new(dns.Msg).SetReply(m)
	if q := m.Question[0]; q.Qtype == dns.TypeA {
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 3600}, A: net.ParseIP(originAddr)}}
	}
	_ = w.WriteMsg(reply)
}
