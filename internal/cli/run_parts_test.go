package cli

import (
	"fmt"
	"testing"

	"sallyport/api"
)

func TestRefusalSummaryIsBounded(t *testing.T) {
	var s refusals
	for i := range 1000 {
		s.add(api.Record{Kind: api.RecordLookup, Verdict: api.VerdictDeny, Host: fmt.Sprintf("h%d.test", i%500)})
	}
	s.add(api.Record{Kind: api.RecordPrompt, Verdict: api.VerdictDeny, Host: "h0.test"})
	if s.total != 1000 || len(s.lines) != maxSummaryLines || s.lines[0].count != 2 {
		t.Errorf("got %d refusals in %d lines, the first of %d", s.total, len(s.lines), s.lines[0].count)
	}
}

func TestParsePort(t *testing.T) {
	for in, want := range map[string]string{
		"3000": "{3000 3000}", "8000:3000": "{8000 3000}", "0:80": "{0 80}", "127.0.0.1:8000:80": "{8000 80}",
		"0": "", "70000": "", "0.0.0.0:80:80": "", "80/udp": "",
	} {
		p, err := parsePort(in)
		if got := fmt.Sprint(p); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("parsePort(%q) = %s, %v; want %q", in, got, err, want)
		}
	}
}
