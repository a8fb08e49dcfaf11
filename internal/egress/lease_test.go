package egress_test

import (
	"testing"
	"time"

	"github.com/miekg/dns"
)

func TestNoQuestionLeavesOnceTheLeaseHasEnded(t *testing.T) {
	r := newRig(t)
	for _, policy := range []string{`allow_domains: [allowed.test]`, "mode: open"} {
		r.apply(policy)
		r.Gate.SetLease(time.Now())
		for _, qtype := range []uint16{dns.TypeA, dns.TypeTXT} {
			if reply := r.lookUp("udp", "allowed.test", qtype); reply.Rcode != dns.RcodeServerFailure || len(reply.Answer) > 0 {
				t.Errorf("with %s, the reply is %v", policy, reply)
			}
			r.wantRecord("deny policy_lapsed")
		}
	}
	r.wantSilence()
}
