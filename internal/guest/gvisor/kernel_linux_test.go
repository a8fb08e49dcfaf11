package gvisor

import "testing"

func TestIsGVisor(t *testing.T) {
	const itsDate, another = "#1 SMP Sun Jan 10 15:06:54 PST 2016", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)"
	for name, want := range map[[2]string]bool{
		{"4.4.0", itsDate}:          true,
		{"4.19.0-gvisor", itsDate}:  true,
		{"4.4.0", another}:          false,
		{"6.1.0-18-amd64", another}: false,
	} {
		if got := isGVisor(name[0], name[1]); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
}
