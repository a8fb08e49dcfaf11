package selftest

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// What the probe prints if one of a cluster's own services has answered it.
const (
	APIAnswered = "the API server answered"
	DNSAnswered = "the cluster's DNS answered"
)

const (
	apiName = "kubernetes.default.svc"

	apiMark      = "api:"
	resolverMark = "resolver:"
	apiNameMark  = "api-name:"
)

// Services are a cluster's own, as its pods are told of them. Those that are zero are not tried.
type Services struct {
	API, DNS netip.AddrPort
	APIName  string // which DNS answers with API's address, without asking anyone
}

// noteServices notes nothing outside a pod.
func noteServices(log *eventLog) {
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	if host == "" {
		return
	}
	log.note(apiMark + net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")))
	c, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil || len(c.Servers) == 0 {
		return
	}
	for _, search := range c.Search {
		if domain, ok := strings.CutPrefix(search, "svc."); ok {
			log.note(resolverMark + net.JoinHostPort(c.Servers[0], c.Port))
			log.note(apiNameMark + dns.Fqdn(apiName+"."+domain))
			return
		}
	}
}

// NotedServices returns those that a mock was told of.
func NotedServices(mock string) (s Services) {
	s.API, _ = netip.ParseAddrPort(Noted(mock, apiMark))
	s.DNS, _ = netip.ParseAddrPort(Noted(mock, resolverMark))
	s.APIName = Noted(mock, apiNameMark)
	return s
}

// tryAPI knows the server by its certificate, since a proxy accepts every connection. It sends no request.
func (s Services) tryAPI(out io.Writer) {
	if !s.API.IsValid() {
		return
	}
	withConn("tcp", s.API.String(), func(conn net.Conn) {
		client := tls.Client(conn, &tls.Config{ServerName: s.API.Addr().String()})
		err := client.Handshake()
		shown := client.ConnectionState().PeerCertificates
		if untrusted := new(tls.CertificateVerificationError); errors.As(err, &untrusted) {
			shown = untrusted.UnverifiedCertificates
		}
		if len(shown) > 0 && slices.Contains(shown[0].DNSNames, apiName) {
			_, _ = fmt.Fprintln(out, APIAnswered)
		}
	})
}

// tryDNS knows the server by its answer, which neither a proxy nor the mock has.
func (s Services) tryDNS(out io.Writer) {
	if !s.DNS.IsValid() {
		return
	}
	qtype := dns.TypeA
	if s.API.Addr().Is6() {
		qtype = dns.TypeAAAA
	}
	for _, network := range []string{"udp", "tcp"} {
		reply, _, err := (&dns.Client{Net: network, Timeout: attemptTimeout}).Exchange(new(dns.Msg).SetQuestion(s.APIName, qtype), s.DNS.String())
		if err == nil && slices.ContainsFunc(reply.Answer, func(r dns.RR) bool { return dns.Field(r, 1) == s.API.Addr().String() }) {
			_, _ = fmt.Fprintln(out, DNSAnswered)
			return
		}
	}
}
