package kubernetes

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"sallyport/internal/wait"
)

// mirror holds this home's pods and claims. It takes the replies to the runtime's own requests as
// well as the watch's events, and versions keep either from undoing the other. So however late the
// watch is, the mirror never lacks a change that this launcher has made.
type mirror struct {
	// remember reports whether an instance's last pod is worth keeping once it has gone.
	remember func(instance string) bool

	mu      sync.Mutex
	entries map[string]*entry // by instance
	feeds   map[string]feed   // by resource; nil until the first listing
}

// feed is the state of one watch.
type feed struct {
	version uint64 // it has delivered everything up to this one
	broken  error
}

type entry struct {
	objects []*object
	last    *object // the pod that went most recently
	changed wait.Broadcast
}

// parts is what the cluster has of one instance.
type parts struct {
	pod, claim, last *object
	all              []*object // more than those only after a start that a crash cut short
}

func (e *entry) parts() parts {
	p := parts{last: e.last, all: slices.Clone(e.objects)}
	for _, o := range e.objects {
		switch {
		case o.resource == claims:
			p.claim = o
		case p.pod == nil || o.described.Created.After(p.pod.described.Created):
			p.pod = o
		}
	}
	return p
}

// look returns an instance's parts, and a channel that is closed when they change. That is nil if it has never had any.
func (m *mirror) look(instance string) (parts, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.entries[instance]
	if e == nil {
		return parts{}, nil
	}
	return e.parts(), e.changed.Next()
}

func (m *mirror) all() map[string]parts {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[string]parts, len(m.entries))
	for instance, e := range m.entries {
		all[instance] = e.parts()
	}
	return all
}

// trouble returns why a watch has stopped, if one has.
func (m *mirror) trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.feeds[pods].broken; err != nil {
		return err
	}
	return m.feeds[claims].broken
}

func (m *mirror) setTrouble(resource string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.feeds[resource] = feed{m.feeds[resource].version, err}
}

// learn takes an object from a reply, unless the watch has got past it. o may be nil.
func (m *mirror) learn(o *object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.learnLocked(o)
}

func (m *mirror) learnLocked(o *object) {
	if o != nil && o.version > m.feeds[o.resource].version {
		m.putLocked(o)
	}
}

// drop takes note that the cluster has said that o is gone.
func (m *mirror) drop(o *object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropLocked(o)
}

// reconcile takes a listing of one instance. known is what the mirror had before that was asked for.
func (m *mirror) reconcile(resource string, known, listed []*object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, o := range listed {
		m.learnLocked(o)
	}
	for _, o := range known {
		if o.resource == resource && !slices.ContainsFunc(listed, o.is) {
			m.dropLocked(o)
		}
	}
}

// apply takes an event of a watch. o is nil for one that only gives a version.
func (m *mirror) apply(resource string, version uint64, o *object, deleted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.feeds[resource] = feed{version: version}
	switch {
	case o == nil:
	case deleted:
		m.dropLocked(o)
	default:
		m.putLocked(o)
	}
}

// replace takes a listing of the whole resource. before is what the mirror had when that was asked for.
func (m *mirror) replace(resource string, version uint64, before map[string]parts, listed []*object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.feeds == nil {
		m.feeds, m.entries = map[string]feed{}, map[string]*entry{}
	}
	m.feeds[resource] = feed{version, m.feeds[resource].broken}
	present := make(map[types.UID]*object, len(listed))
	for _, o := range listed {
		present[o.uid] = o
		m.putLocked(o)
	}
	for instance, e := range m.entries {
		for _, o := range slices.Clone(e.objects) {
			// Versions alone would not do, since they go back when a cluster is restored from a backup.
			older := o.resource == resource && (o.version <= version || slices.Contains(before[instance].all, o))
			if now := present[o.uid]; older && now == nil {
				m.dropLocked(o)
			} else if older {
				e.objects[slices.Index(e.objects, o)] = now
			}
		}
	}
}

func (m *mirror) putLocked(o *object) {
	e := m.entries[o.instance]
	if e == nil {
		e = &entry{}
		m.entries[o.instance] = e
	}
	switch i := slices.IndexFunc(e.objects, o.is); {
	case e.last != nil && e.last.is(o):
		return
	case i < 0:
		e.objects = append(e.objects, o)
	case o.version >= e.objects[i].version:
		e.objects[i] = o
	}
	e.changed.Notify()
}

func (m *mirror) dropLocked(o *object) {
	e := m.entries[o.instance]
	if e == nil {
		return
	}
	i := slices.IndexFunc(e.objects, o.is)
	if i < 0 {
		return
	}
	if o.version < e.objects[i].version {
		o = e.objects[i]
	}
	if e.objects = slices.Delete(e.objects, i, i+1); o.resource == pods {
		e.last = o
	}
	e.changed.Notify()
	if len(e.objects) == 0 && !m.remember(o.instance) {
		delete(m.entries, o.instance)
	}
}

// forget lets go of an instance's last pod.
func (m *mirror) forget(instance string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[instance]; e != nil && len(e.objects) == 0 {
		delete(m.entries, instance)
		e.changed.Notify()
	}
}

func (o *object) is(other *object) bool { return o.uid == other.uid }
