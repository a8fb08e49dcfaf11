//go:build linux

package cluster

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"sallyport/e2e/lab/servers"
)

const (
	domain  = "cluster.local"
	dnsPort = 53
)

// resolver is what the cluster's DNS has heard.
type resolver struct {
	mu    sync.Mutex
	names []string
}

// Lookups returns the names, containing text, about which the cluster's DNS has been asked.
func Lookups(t testing.TB, text string) []string {
	r := &current(t).dns
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.names), func(name string) bool { return !strings.Contains(name, text) })
}

func (c *cluster) serveDNS() error {
	addr := netip.AddrPortFrom(APIServer.Addr(), dnsPort).String()
	packets, errUDP := net.ListenPacket("udp4", addr)
	listener, err := net.Listen("tcp4", addr)
	if err = errors.Join(errUDP, err); err != nil {
		return err
	}
	for _, server := range []*dns.Server{{PacketConn: packets, Handler: c}, {Listener: listener, Handler: c}} {
		go server.ActivateAndServe() //nolint:errcheck // it serves until the lab ends
	}
	return nil
}

// ServeDNS answers for Services, and passes names outside the cluster's domain to the lab's resolver.
func (c *cluster) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	q := query.Question[0] // the server has refused any other number of questions
	name := strings.TrimSuffix(strings.ToLower(q.Name), ".")
	c.dns.mu.Lock()
	c.dns.names = append(c.dns.names, name)
	c.dns.mu.Unlock()

	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	if !strings.HasSuffix(name, "."+domain) {
		if answer, err := dns.Exchange(query, netip.AddrPortFrom(servers.Main, dnsPort).String()); err == nil {
			reply = answer
		} else {
			reply.Rcode = dns.RcodeServerFailure
		}
	} else if addr := c.serviceAddr(name); addr == nil {
		reply.Rcode = dns.RcodeNameError
	} else if q.Qtype == dns.TypeA {
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET, Ttl: 5}, A: addr}}
	}
	_ = w.WriteMsg(reply)
}

// serviceAddr returns the address of SERVICE.NAMESPACE.svc.cluster.local, or nil.
func (c *cluster) serviceAddr(name string) net.IP {
	name, isService := strings.CutSuffix(name, ".svc."+domain)
	labels := strings.Split(name, ".")
	var service corev1.Service
	if !isService || len(labels) != 2 || c.api.get(in(labels[1], "services/"+labels[0]), &service) != nil {
		return nil
	}
	return net.ParseIP(service.Spec.ClusterIP)
}

// publishDNS puts the resolver behind its Service, so that pods reach it through kube-proxy.
func (c *cluster) publishDNS() error {
	const namespace, name = "kube-system", "kube-dns"
	ports := []object{{"name": "udp", "port": dnsPort, "protocol": "UDP"}, {"name": "tcp", "port": dnsPort, "protocol": "TCP"}}
	return errors.Join(
		c.api.ensure("/api/v1/namespaces", object{"metadata": named(namespace)}),
		c.api.ensure(in(namespace, "services"), object{"metadata": named(name), "spec": object{"clusterIP": DNS, "ports": ports}}),
		c.api.ensure("/apis/discovery.k8s.io/v1/namespaces/"+namespace+"/endpointslices", object{
			"metadata":    object{"name": name, "labels": object{"kubernetes.io/service-name": name}},
			"addressType": "IPv4", "ports": ports, "endpoints": []object{{"addresses": []netip.Addr{APIServer.Addr()}}},
		}),
	)
}
