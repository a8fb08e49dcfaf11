package sandbox

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"sallyport/internal/agentclient"
	"sallyport/internal/allowlist"
	"sallyport/internal/control"
	"sallyport/internal/record"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
)

// box is one sandbox.
type box struct {
	fleet    *Fleet
	runtime  runtime.Runtime
	instance string
	token    string          // the agent's
	ctx      context.Context // ends when it is removed, or the fleet closes
	cancel   context.CancelFunc

	// op serialises the operations on this sandbox.
	op        sync.Mutex
	listeners []net.Listener         // guarded by op
	relay     io.Closer              // likewise; nil unless its own relay is open
	runs      int                    // likewise; how often it has been started
	name      atomic.Pointer[string] // doc.ID, for those who hold no lock

	orders       sync.Mutex // keeps orders to the sidecar in sequence
	transport    *http.Transport
	agent        *agentclient.Client
	promptEvents *rate.Limiter

	// Guarded by the fleet's mu. doc and sidecar are written with op held as well,
	// so its holder may read them freely.
	doc      document
	sidecar  *control.Sidecar // nil unless it has acknowledged a policy
	current  *control.Sidecar // whose reports count; set before it has
	linkLost bool
	policy   *allowlist.Policy // as last sent
	prompts  []Prompt
	open     []record.Record
	owners   int // foreground commands that hold it
	// booting, while it is being created or started, is the phase that is stored for it.
	booting   phase
	gone      bool
	elsewhere bool      // it is on another engine than the fleet's, and may well be running
	taken     bool      // a spare that has been promised to someone
	calls     int       // in progress
	used      time.Time // when it last had traffic or a call

	// Each grows with what it is named for, so that watchers can tell what changed.
	policyRev, promptsRev, openRev uint64
}

func newBox(f *Fleet, doc document) *box {
	b := &box{fleet: f, runtime: f.runtimeFor(doc.Spec), instance: doc.Instance, token: doc.Token, doc: doc, promptEvents: rate.NewLimiter(10, 200), policy: new(allowlist.Policy), used: time.Now()}
	b.name.Store(&doc.ID)
	b.ctx, b.cancel = context.WithCancel(f.ctx)
	b.transport = &http.Transport{
		DialContext:            b.dial,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    4,
		IdleConnTimeout:        time.Minute,
		MaxResponseHeaderBytes: 64 << 10,
	}
	b.agent = agentclient.NewClient(b.transport, agentURL, doc.Token)
	return b
}

// save stores an edited document together with c, and only then makes it the box's own.
func (b *box) save(c store.Change, edit func(*document)) error {
	doc := b.doc
	edit(&doc)
	if doc.spare {
		b.fleet.update(func() { b.doc = doc })
		return nil
	}
	stored := doc
	if b.booting != "" && doc.Phase != phaseRemoving {
		stored.Phase = b.booting
	}
	encoded, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	c.Put = &store.Sandbox{Instance: doc.Instance, ID: doc.ID, Document: encoded}
	return b.fleet.commit(c, func() { b.doc = doc })
}

func (b *box) setPhase(p phase) error {
	return b.save(store.Change{}, func(d *document) { d.Phase = p })
}

func (b *box) plan() runtime.Plan {
	return planFor(b.doc.ID, b.instance, b.doc.Token, b.doc.Spec, control.WiringFor(b.doc.network().Settings))
}

func (b *box) info() Info {
	b.fleet.mu.Lock()
	defer b.fleet.mu.Unlock()
	return b.infoLocked()
}

func (b *box) infoLocked() Info {
	d := &b.doc
	info := Info{
		ID: d.ID, Instance: d.Instance, State: b.stateLocked(), Image: d.Spec.Config.Image, Command: append([]string{}, d.Spec.Command...),
		Mode: d.Spec.Config.Network.Mode, Approval: "deny", Created: d.Created, ConfigPath: d.Spec.ConfigPath,
		Foreground: d.Spec.Foreground, Ports: d.Spec.Ports, Revision: b.policyRev, LogStart: d.LogStart,
		AIO: d.isAIO(), Client: d.Spec.Client, Labels: d.Spec.Labels, configDigest: d.Spec.ConfigDigest,
		MaxShellSessions: d.Spec.MaxShellSessions, MaxBashSessions: d.Spec.MaxBashSessions,
	}
	if info.Runtime = d.Spec.Config.RuntimeName(); d.isProcess() {
		info.Image = ""
	}
	if d.Mode != nil {
		info.Mode = *d.Mode
	}
	if d.Spec.Config.Network.Prompt {
		info.Approval = "prompt"
	}
	if d.Exit != nil && d.Phase != phaseStarted {
		info.ExitCode, info.OutOfMemory = &d.Exit.Code, d.Exit.OutOfMemory
	}
	return info
}

func (b *box) stateLocked() State {
	switch {
	case b.doc.Phase == phaseCreating || b.booting != "":
		return Starting
	case b.doc.Phase != phaseStarted || b.elsewhere:
		return Stopped
	case b.sidecar == nil:
		return Reconnecting
	case !b.doc.Released.IsZero():
		return Released
	}
	return Running
}
