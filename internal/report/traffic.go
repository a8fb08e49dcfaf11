package report

import (
	"cmp"
	"slices"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/proxyconf"
	"sallyport/internal/store"
)

func (b *builder) addTraffic(sums []store.Sum) {
	hosts := map[string]*api.ReportHost{}
	for _, s := range sums {
		if s.Refusal != "" {
			b.Refusals = append(b.Refusals, api.ReportRefusal{Host: s.Host, Port: s.Port, Reason: s.Refusal, Count: s.Count, Detail: s.Detail})
		}
		// What was cut part of the way, as at an upload limit, has been refused and has sent too.
		if s.Up+s.Down > 0 || s.Refusal == "" && s.Count > 0 {
			hosts[s.Host] = cmp.Or(hosts[s.Host], &api.ReportHost{Host: s.Host, Ports: []uint16{}})
			addTo(hosts[s.Host], s)
		}
	}
	var unnamed int64 // any host may have had it
	if crowd := hosts[""]; crowd != nil {
		unnamed = crowd.Sent
	}
	for name, h := range hosts {
		slices.Sort(h.Ports)
		if name == "" {
			h.AtMost = b.atMost(b.life.Limits.Hosts, false, unnamed)
		} else {
			h.AtMost = b.atMost(b.entriesFor(name), true, h.Sent+unnamed)
		}
		b.Hosts = append(b.Hosts, *h)
	}
	b.OthersAtMost = b.atMost(nil, false, unnamed)
	slices.SortFunc(b.Hosts, func(x, y api.ReportHost) int { return cmp.Or(cmp.Compare(y.Sent, x.Sent), cmp.Compare(x.Host, y.Host)) })
	slices.SortFunc(b.Refusals, func(x, y api.ReportRefusal) int {
		return cmp.Or(cmp.Compare(y.Count, x.Count), cmp.Compare(x.Host, y.Host), cmp.Compare(x.Port, y.Port), cmp.Compare(x.Reason, y.Reason))
	})
}

func addTo(h *api.ReportHost, s store.Sum) {
	h.Sent, h.Received = min(h.Sent+s.Up, proxyconf.MaxUpload), min(h.Received+s.Down, proxyconf.MaxUpload)
	h.Flagged += s.Flagged
	if s.Refusal == "" {
		h.Connections += s.Count
	}
	if s.Port != 0 && !slices.Contains(h.Ports, s.Port) {
		h.Ports = append(h.Ports, s.Port)
	}
}

// entriesFor returns the upload limits of its own that a host has, on any port.
func (b *builder) entriesFor(name string) []proxyconf.HostLimit {
	host, _ := allowlist.ParseHost(name) // no rule covers an address
	return slices.DeleteFunc(slices.Clone(b.life.Limits.Hosts), func(own proxyconf.HostLimit) bool { return !own.Host.Covers(host) })
}

// atMost returns the most that a host can have been sent, or nil if nothing bounds that. Where the
// count cannot be relied on, the bound is all that was leased to the accounts that could have paid:
// the total, and the entries that may cover the host, or are certain to.
func (b *builder) atMost(entries []proxyconf.HostLimit, certain bool, counted int64) *int64 {
	if !b.incomplete && !b.open {
		return &counted
	}
	leased, covered := b.life.Accounts[proxyconf.Total].Leased, b.life.Limits.Total > 0
	for _, own := range entries {
		if own.Limit == proxyconf.NoLimit {
			return nil
		}
		leased = min(leased+b.life.Accounts[own.Host.String()].Leased, proxyconf.MaxUpload)
		covered = covered || certain && own.Host.Port == 0 && !b.open // in open mode it can be dialled by its address
	}
	if !covered || !b.limitsKnown {
		return nil
	}
	return new(max(leased, counted))
}
