// Package dnsd answers a sandbox's DNS questions. A question is a message to
// whoever runs the name's zone, so none goes upstream for a name that is not
// allowed: addresses are made up here, and resolved only when a connection is.
package dnsd

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/names"
	"sallyport/internal/egress/resolve"
	"sallyport/internal/record"
)

const (
	// syntheticTTL only bounds how long a program keeps an address after a change
	// of mode. The policy is applied to every connection, not to the lookup.
	syntheticTTL = 30
	askTimeout   = 8 * time.Second
	maxAsking    = 256 // questions that may be upstream at once
	udpSize      = 1232
)

var overLimit = allowlist.Decision{Reason: gate.ReasonLimit}

// Handler is a dns.Handler. It never answers REFUSED, which musl takes for a
// broken server, and sends no SOA, so that no negative answer is cached.
type Handler struct {
	gate   *gate.Gate
	book   *names.Table
	asking chan struct{}
}

// NewHandler returns a handler that applies g's policy, and takes addresses from book.
func NewHandler(g *gate.Gate, book *names.Table) *Handler {
	return &Handler{gate: g, book: book, asking: make(chan struct{}, maxAsking)}
}

// ServeDNS implements dns.Handler.
func (h *Handler) ServeDNS(w dns.ResponseWriter, req *dns.Msg) {
	reply := new(dns.Msg).SetReply(req)
	reply.RecursionAvailable = true
	size := dns.MinMsgSize
	if opt := req.IsEdns0(); opt != nil {
		size = min(max(size, int(opt.UDPSize())), udpSize)
		reply.SetEdns0(udpSize, false)
	}
	if req.Opcode != dns.OpcodeQuery || len(req.Question) != 1 {
		reply.Rcode = dns.RcodeNotImplemented
	} else {
		h.answer(reply, req.Question[0])
	}
	if _, tcp := w.LocalAddr().(*net.TCPAddr); tcp {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	_ = w.WriteMsg(reply) // the client will ask again
}

func (h *Handler) answer(reply *dns.Msg, q dns.Question) {
	if !h.gate.AllowLookup() {
		h.refuse(reply, q, dns.RcodeServerFailure, overLimit, "names are being looked up too fast; see limits.dns_rate")
		return
	}
	policy := h.gate.Policy()
	host, err := allowlist.ParseHost(q.Name)
	d := allowlist.Decision{Reason: allowlist.ReasonBadName}
	if err == nil {
		d = policy.DecideName(host)
	}
	if d.Reason == allowlist.ReasonLearning {
		h.noteLearned(q, host)
	}
	open := policy.Mode() == allowlist.Open && host != allowlist.HostGateway
	switch {
	case q.Qclass != dns.ClassINET:
	case open && (d.Verdict == allowlist.Allow || err != nil):
		h.forward(reply, q, q.Name, host)
	case q.Qtype == dns.TypeAAAA || q.Qtype == dns.TypeHTTPS || q.Qtype == dns.TypeSVCB:
		// The link has no IPv6, and the others would carry addresses and ECH keys.
	case q.Qtype == dns.TypePTR && strings.HasSuffix(host.String(), ".arpa"):
		h.reverse(reply, q, host)
	case d.Verdict == allowlist.Deny:
		why, _ := d.Explain(allowlist.Target{Host: host, Port: 443})
		h.refuse(reply, q, dns.RcodeNameError, d, why)
	case q.Qtype == dns.TypeA:
		h.synthesise(reply, q, host, d.Verdict == allowlist.Allow)
	case d.Verdict != allowlist.Allow:
		h.refuse(reply, q, dns.RcodeSuccess, d, "it is not on the allowlist")
	case slices.Contains([]uint16{dns.TypeSRV, dns.TypeTXT, dns.TypeMX}, q.Qtype) && host != allowlist.HostGateway:
		h.forward(reply, q, host.String(), allowlist.Host{})
		// Real addresses would only be refused as literals.
		reply.Answer = slices.DeleteFunc(reply.Answer, func(rr dns.RR) bool {
			return rr.Header().Rrtype != q.Qtype && rr.Header().Rrtype != dns.TypeCNAME
		})
		reply.Ns = nil
	}
}

// noteLearned records a question that would be refused, were the sandbox not learning.
// The name may never be connected to, and still be needed.
func (h *Handler) noteLearned(q dns.Question, host allowlist.Host) {
	if !slices.Contains([]uint16{dns.TypeAAAA, dns.TypeHTTPS, dns.TypeSVCB, dns.TypePTR}, q.Qtype) {
		h.gate.Record(record.Record{
			Time: time.Now(), Kind: record.Lookup, Protocol: dns.Type(q.Qtype).String(), Host: host.String(),
			Verdict: record.Allow, Reason: string(allowlist.ReasonLearning),
		})
	}
}

func (h *Handler) synthesise(reply *dns.Msg, q dns.Question, host allowlist.Host, allowed bool) {
	addr, ok := h.book.Assign(host, allowed)
	if !ok {
		h.refuse(reply, q, dns.RcodeServerFailure, overLimit, "the sandbox has looked up too many names")
		return
	}
	reply.Answer = []dns.RR{&dns.A{Hdr: header(q), A: addr.AsSlice()}}
}

// reverse answers for synthetic addresses. Programs make these lookups unasked,
// so those that find nothing are not recorded.
func (h *Handler) reverse(reply *dns.Msg, q dns.Question, name allowlist.Host) {
	octets := strings.Split(strings.TrimSuffix(name.String(), ".in-addr.arpa"), ".")
	slices.Reverse(octets)
	addr, _ := netip.ParseAddr(strings.Join(octets, ".")) // the zero address has no name
	host, ok := h.book.Name(addr)
	if !ok {
		reply.Rcode = dns.RcodeNameError
		return
	}
	reply.Answer = []dns.RR{&dns.PTR{Hdr: header(q), Ptr: dns.Fqdn(host.String())}}
}

// forward asks upstream about name, and remembers the addresses as label's.
func (h *Handler) forward(reply *dns.Msg, q dns.Question, name string, label allowlist.Host) {
	select {
	case h.asking <- struct{}{}:
		defer func() { <-h.asking }()
	default:
		h.refuse(reply, q, dns.RcodeServerFailure, overLimit, "too many lookups are waiting for the DNS servers")
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	upstream, err := h.gate.Upstream().Ask(ctx, name, q.Qtype) // a policy that allows anything has an upstream
	if err != nil {
		reply.Rcode = dns.RcodeServerFailure
		return
	}
	reply.Rcode, reply.Answer, reply.Ns = upstream.Rcode, upstream.Answer, upstream.Ns
	for _, rr := range upstream.Answer {
		if addr, ok := resolve.Address(rr); ok && !label.IsZero() {
			h.book.NoteAnswer(addr, label)
		}
	}
}

func (h *Handler) refuse(reply *dns.Msg, q dns.Question, rcode int, d allowlist.Decision, why string) {
	reply.Rcode = rcode
	if opt := reply.IsEdns0(); opt != nil { // RFC 8914
		opt.Option = append(opt.Option, &dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeBlocked, ExtraText: "sallyport: " + string(d.Reason)})
	}
	h.gate.Record(record.Record{
		Time: time.Now(), Kind: record.Lookup, Protocol: dns.Type(q.Qtype).String(),
		Host:    strings.ToLower(strings.TrimSuffix(q.Name, ".")), // miekg/dns has escaped it
		Verdict: record.Deny, Reason: string(d.Reason), Rule: d.Rule, Detail: why,
	})
}

func header(q dns.Question) dns.RR_Header {
	return dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET, Ttl: syntheticTTL}
}
