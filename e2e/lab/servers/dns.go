package servers

import (
	"net"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

// TXT is the text record of every name.
const TXT = "from the lab"

func (w *world) serveDNS() error {
	packets, err := net.ListenPacket("udp4", hostPort(Main, 53))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp4", hostPort(Main, 53))
	if err != nil {
		return err
	}
	w.spawn((&dns.Server{PacketConn: packets, Handler: w}).ActivateAndServe)
	w.spawn((&dns.Server{Listener: listener, Handler: w}).ActivateAndServe)
	return nil
}

// ServeDNS answers for registered hosts and every name under .test, and forwards nothing.
func (w *world) ServeDNS(rw dns.ResponseWriter, query *dns.Msg) {
	q := query.Question[0] // the server has refused any other number of questions
	name := strings.TrimSuffix(strings.ToLower(q.Name), ".")
	host, addr := w.resolve(name)
	w.add(Event{
		Kind: DNS, Host: host, From: rw.RemoteAddr().String(), To: rw.LocalAddr().String(),
		Detail: dns.Type(q.Qtype).String() + " " + name,
	})

	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	if host != "" || strings.HasSuffix(name, ".test") {
		reply.Answer = answer(q, addr)
	} else {
		reply.Rcode = dns.RcodeNameError
	}
	_ = rw.WriteMsg(reply)
}

func answer(q dns.Question, addr netip.Addr) []dns.RR {
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET, Ttl: 30}
	switch q.Qtype {
	case dns.TypeA:
		return []dns.RR{&dns.A{Hdr: header, A: addr.AsSlice()}}
	case dns.TypeTXT:
		return []dns.RR{&dns.TXT{Hdr: header, Txt: []string{TXT}}}
	case dns.TypeMX:
		return []dns.RR{&dns.MX{Hdr: header, Preference: 10, Mx: "mail." + q.Name}}
	case dns.TypeSRV:
		return []dns.RR{&dns.SRV{Hdr: header, Port: EchoPort, Target: q.Name}}
	}
	return nil
}
