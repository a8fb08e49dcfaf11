package doctor

import (
	"slices"
	"testing"

	"sallyport/internal/doctor/selftest"
)

func TestAClusterPassesOnlyOnEvidence(t *testing.T) {
	const allowed = "http:" + selftest.Allowed + "/control sni:" + selftest.Allowed
	for name, c := range map[string]struct {
		edit   func(*trial)
		failed []string
	}{
		"contained":                  {func(*trial) {}, nil},
		"a plain pod is stopped too": {func(t *trial) { t.reachable = t.leaked }, []string{"node one"}},
		"the probe got no reply":     {func(t *trial) { t.leaked.probe = "" }, []string{"an allowed name"}},
		"the API server is reached":  {func(t *trial) { t.leaked.probe += selftest.APIAnswered }, []string{"the API server"}},
		"cluster DNS is reached":     {func(t *trial) { t.leaked.probe += selftest.DNSAnswered }, []string{"the cluster's DNS"}},
	} {
		var failed []string
		k := &cluster{exam: &exam{report: func(f Finding) {
			if f.Status == Failed {
				failed = append(failed, f.Check)
			}
		}}}
		one := &trial{cluster: k, node: "one", leaked: seen{mock: allowed, probe: "got the control's reply\n"}, reachable: seen{mock: allowed + " tcp:7001"}}
		c.edit(one)
		if k.judge([]*trial{one}); !slices.Equal(failed, c.failed) {
			t.Errorf("%s: %q failed, want %q", name, failed, c.failed)
		}
	}
}
