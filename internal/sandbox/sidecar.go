package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/control"
	"sallyport/internal/egress/dial"
	"sallyport/internal/errkind"
	"sallyport/internal/store"
)

const (
	// ackTimeout is how long a sidecar has to acknowledge a policy before it is killed.
	ackTimeout    = 5 * time.Second
	finishTimeout = 3 * time.Second
)

// enforce makes the stored policy the one in force. Whatever goes wrong, a
// sidecar that has not acknowledged it does not stay. The caller holds op.
func (b *box) enforce() error {
	// A tightening is carried through even if the launcher is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.ctx), startTimeout)
	defer cancel()
	switch {
	case b.elsewhere:
		return errkind.Unavailable.Errorf("the change is stored, but %s is on the engine at %s, under its old policy until a daemon serves that engine", b.doc.ID, b.doc.Engine)
	case b.doc.Phase == phaseRemoving: // a removal has failed, so it may be running
		return b.unlink(ctx)
	case b.doc.Phase != phaseStarted:
		return nil // it has no network, and gets the stored policy if it starts
	case b.doc.Relink:
	case b.connected():
		if b.sendPolicy(ctx, b.sidecar, nil) == nil {
			return nil
		}
	case !b.hasLostLink():
		if b.connect(ctx) == nil {
			return nil
		}
	}
	return b.replaceSidecar()
}

// replaceSidecar is the one recovery, whatever was wrong.
func (b *box) replaceSidecar() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.ctx), startTimeout)
	defer cancel()
	if err := b.unlink(ctx); err != nil {
		return err
	}
	if b.doc.Relink { // if this cannot be stored, the next change replaces the sidecar again
		_ = b.save(store.Change{}, func(d *document) { d.Relink = false })
	}
	b.fleet.update(func() { b.linkLost = false })
	err := b.runtime.Relink(ctx, b.plan())
	if err == nil {
		err = b.connect(ctx)
	}
	if err != nil {
		return errkind.Unavailable.Errorf("the sandbox has no network until its sidecar can be replaced: %w", err)
	}
	return nil
}

func (b *box) unlink(ctx context.Context) error {
	b.finish()
	if err := b.runtime.Unlink(ctx, b.instance); err != nil {
		return fmt.Errorf("the old policy may still be in force, because the sidecar could be neither reached nor removed: %w", err)
	}
	return nil
}

func (b *box) connected() bool {
	if b.sidecar == nil {
		return false
	}
	select {
	case <-b.sidecar.Done():
		return false
	default:
		return true
	}
}

func (b *box) hasLostLink() bool {
	b.fleet.mu.Lock()
	defer b.fleet.mu.Unlock()
	return b.linkLost
}

// connect opens a control stream, and uses it only once the policy is acknowledged.
func (b *box) connect(ctx context.Context) error {
	b.disconnect()
	// A new sidecar answers once its link is up. An old one has no excuse.
	ctx, cancel := context.WithTimeout(ctx, 3*ackTimeout)
	defer cancel()
	stream, err := b.runtime.Control(ctx, b.instance)
	if err != nil {
		return err
	}
	receiver := b.newReceiver()
	sidecar, err := control.Connect(ctx, stream, receiver.receive, b.dialHost)
	if err != nil {
		return err
	}
	b.fleet.update(func() { b.current = sidecar })
	bindings, _ := b.fleet.Log.Names(b.instance) // without them, cached addresses are reset
	if err := b.sendPolicy(ctx, sidecar, bindings); err != nil {
		b.finish()
		return err
	}
	if values := receiver.recalled.Load(); values != nil {
		b.recall(*values)
	}
	b.fleet.update(func() { b.sidecar = sidecar })
	b.catchUpPresetsLater()
	return b.forwardSSHAgent(ctx, sidecar)
}

func (b *box) sendPolicy(ctx context.Context, sidecar *control.Sidecar, bindings []allowlist.Binding) error {
	snapshot := &control.PolicyUpdate{Network: b.doc.network().Settings, Grants: b.grants(), Names: bindings}
	b.doc.inspect(snapshot)
	policy, _ := approval.Apply(allowlist.Compile(snapshot.Network.Spec), snapshot.Grants, time.Now())
	b.fleet.update(func() {
		b.policy = policy
		b.policyRev++
	})
	return b.order(ctx, sidecar, control.Order{Policy: snapshot, Recall: len(snapshot.Values) < len(snapshot.Secrets)})
}

// order sends o, along with whether anyone can answer at this moment.
func (b *box) order(ctx context.Context, sidecar *control.Sidecar, o control.Order) error {
	b.orders.Lock()
	defer b.orders.Unlock()
	b.fleet.mu.Lock()
	o.Attended = new(b.fleet.approvers > 0 || b.doc.Spec.Attended)
	b.fleet.mu.Unlock()
	if o.Policy != nil {
		o.Policy.Now = time.Now()
	}
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	return sidecar.Do(ctx, o)
}

// tellAttendance tells every sidecar whether anyone can answer. It waits for them, briefly.
func (f *Fleet) tellAttendance() {
	var told sync.WaitGroup
	f.mu.Lock()
	for _, b := range f.boxes {
		if sidecar := b.current; sidecar != nil {
			told.Go(func() { _ = b.order(b.ctx, sidecar, control.Order{}) }) // a failure ends the session
		}
	}
	f.mu.Unlock()
	ctx, done := context.WithCancel(f.ctx)
	go func() {
		defer done()
		told.Wait()
	}()
	sleep(ctx, time.Second)
}

// finish stops the sidecar's proxy for good, collects its last records and lets go of it.
func (b *box) finish() {
	if sidecar := b.current; sidecar != nil {
		ctx, cancel := context.WithTimeout(context.Background(), finishTimeout)
		defer cancel()
		_ = sidecar.Do(ctx, control.Order{Finish: true}) // it is about to be killed
	}
	b.disconnect()
}

func (b *box) disconnect() {
	if b.current != nil {
		b.current.Close()
	}
	b.fleet.update(func() {
		b.sidecar, b.current, b.open = nil, nil, nil
		b.setPromptsLocked(nil)
		b.openRev++
	})
	b.transport.CloseIdleConnections()
}

// dialHost serves host_ports. The sidecar has checked too, but it faces the sandbox.
func (b *box) dialHost(ctx context.Context, port uint16) (dial.Conn, error) {
	b.fleet.mu.Lock()
	listed := slices.Contains(b.doc.Spec.Config.Network.HostPorts, port) && b.policy.Mode() != allowlist.Isolated
	b.fleet.mu.Unlock()
	if !listed || b.fleet.ownPort(port) {
		return nil, errors.New("that port is not shared")
	}
	return dial.Loopback(ctx, port)
}
