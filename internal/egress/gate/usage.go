package gate

import (
	"maps"
	"slices"
	"sync"

	"sallyport/internal/record"
)

// MaxUsageHosts is how many hosts one call of TakeUsage tells apart.
const MaxUsageHosts = 256

// meter sums bytes by host.
type meter struct {
	mu    sync.Mutex
	hosts map[string]record.Usage
}

// read adds what f has moved, as r describes it, since it was last read.
func (m *meter) read(f *Flow, r record.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	up, down := max(r.BytesUp-f.metered.Up, 0), max(r.BytesDown-f.metered.Down, 0)
	if up+down == 0 {
		return
	}
	f.metered.Up, f.metered.Down = f.metered.Up+up, f.metered.Down+down
	if m.hosts == nil {
		m.hosts = map[string]record.Usage{}
	}
	host := r.Host
	if _, known := m.hosts[host]; !known && len(m.hosts) >= MaxUsageHosts-1 {
		host = ""
	}
	sum := m.hosts[host]
	m.hosts[host] = record.Usage{Host: host, Up: sum.Up + up, Down: sum.Down + down}
}

// TakeUsage returns the bytes moved since the last call, by host.
func (g *Gate) TakeUsage() []record.Usage {
	for _, f := range g.open() {
		g.meter.read(f, f.describe())
	}
	g.meter.mu.Lock()
	defer g.meter.mu.Unlock()
	usage := slices.Collect(maps.Values(g.meter.hosts))
	g.meter.hosts = nil
	return usage
}
