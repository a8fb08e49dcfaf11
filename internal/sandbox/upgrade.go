package sandbox

import (
	"context"
	"log/slog"
)

// maxUpgrades bounds the sandboxes that are without a network for an upgrade's sake.
const maxUpgrades = 2

// upgradeSidecar replaces an adopted sidecar that another build made, in the background
// and only once it has the current policy. The caller holds op.
func (b *box) upgradeSidecar() {
	f, run := b.fleet, b.runs
	settled := func() bool {
		select {
		case f.upgrades <- struct{}{}:
			defer func() { <-f.upgrades }()
		case <-b.ctx.Done():
			return true
		}
		b.op.Lock()
		defer b.op.Unlock()
		if b.ctx.Err() != nil || b.runs != run || b.doc.Phase != phaseStarted || b.elsewhere {
			return true
		} else if !b.connected() {
			return false
		}
		ctx, cancel := context.WithTimeout(b.ctx, startTimeout)
		defer cancel()
		outdated, err := b.runtime.Outdated(ctx, b.plan())
		if err == nil && outdated {
			slog.Info("replacing an outdated sidecar", "sandbox", b.doc.ID)
			err = b.replaceSidecar()
		}
		if err != nil && b.ctx.Err() == nil {
			slog.Warn("cannot upgrade a sidecar yet", "sandbox", b.doc.ID, "error", err)
		}
		return err == nil
	}
	f.workers.Go(func() { retry(b.ctx, settled) })
}
