package sandbox

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/config/preset"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
)

// reading is what an image's tool said of its registries.
type reading struct {
	preset.Registries
	Missing bool   `json:"missing,omitempty"` // the image has no such tool
	Failure string `json:"failure,omitempty"` // in our words, never the tool's
}

// readings are never changed once they are a document's.
type readings map[preset.Name]reading

// toolRules returns the rules that the document's tool presets stand for.
func (d *document) toolRules() (rules []allowlist.Rule) {
	for _, name := range d.Spec.Config.Network.Presets {
		rules = append(rules, d.Registries[name].Rules...)
	}
	return rules
}

// unread returns the tools that are still to be asked. Learning asks them all,
// though it allows nothing for that, so that it can tell which presets would fit.
func (d *document) unread() []preset.Name {
	n := d.Spec.Config.Network
	return slices.DeleteFunc(preset.Tools(), func(name preset.Name) bool {
		_, read := d.Registries[name]
		return read || !n.Learn && !slices.Contains(n.Presets, name)
	})
}

// readPresets gives a new sandbox, in which nothing runs yet, the rules of its tool
// presets. The caller holds op.
func (b *box) readPresets(ctx context.Context, progress func(runtime.Progress)) error {
	found, err := b.fleet.readTools(ctx, b.doc)
	if err != nil {
		return err
	}
	notes, err := b.keepReadings(found)
	for _, note := range notes {
		progress(runtime.Progress{Note: note})
	}
	return err
}

// catchUpPresets does the same for presets that a reload has added. It takes op only
// when the tools have answered, so that a slow one delays no revocation.
func (b *box) catchUpPresets() (notes []string, err error) {
	b.fleet.mu.Lock()
	doc := b.doc
	b.fleet.mu.Unlock()
	found, err := b.fleet.readTools(b.ctx, doc)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	b.op.Lock()
	defer b.op.Unlock()
	if b.ctx.Err() != nil {
		return nil, errkind.Conflict.Errorf("the sandbox %s was let go while its presets were read", doc.ID)
	}
	if notes, err = b.keepReadings(found); err != nil {
		return nil, err
	}
	return notes, b.enforce()
}

// catchUpPresetsLater is for a file that changed while the launcher was away. The caller holds op.
func (b *box) catchUpPresetsLater() {
	if id := b.doc.ID; len(b.doc.unread()) > 0 {
		b.fleet.workers.Go(func() {
			if _, err := b.catchUpPresets(); err != nil && b.ctx.Err() == nil {
				slog.Warn("a sandbox lacks the hosts of a new preset", "sandbox", id, "error", err)
			}
		})
	}
}

// keepReadings stores and logs what was found, and returns notes on the presets in use.
func (b *box) keepReadings(found readings) (notes []string, err error) {
	maps.DeleteFunc(found, func(name preset.Name, _ reading) bool { return !slices.Contains(b.doc.unread(), name) })
	if len(found) == 0 {
		return nil, nil
	}
	all := maps.Clone(found)
	maps.Copy(all, b.doc.Registries)
	if err := b.save(store.Change{}, func(d *document) { d.Registries = all }); err != nil {
		return nil, err
	}
	var records []record.Record
	for _, name := range slices.Sorted(maps.Keys(found)) {
		event := record.Record{Time: time.Now(), Kind: record.Policy, Verdict: record.Allow, Reason: preset.Reason, Rule: string(name)}
		note, inUse := found[name].describe(name), slices.Contains(b.doc.Spec.Config.Network.Presets, name)
		if inUse {
			notes = append(notes, note)
		} else {
			event.Detail = "noted for learning; the preset is not in use"
		}
		if inUse && len(found[name].Rules) == 0 {
			event.Verdict, event.Detail = record.Deny, note
			records = append(records, event)
		}
		for _, rule := range found[name].Rules {
			event.Host, event.Port = rule.Host.String(), rule.Port
			records = append(records, event)
		}
	}
	b.fleet.log(store.Entry{SandboxID: b.doc.ID, Records: records}, func() {})
	return notes, nil
}

func (r reading) describe(name preset.Name) string {
	program := name.Commands()[0][0]
	note := fmt.Sprintf("the preset %s allows %s, as the image's %s is configured", name, preset.Join(r.Rules), program)
	switch {
	case r.Missing:
		return fmt.Sprintf("the preset %s allows nothing: the image has no %s on its PATH; allow the registry by name", name, program)
	case r.Failure != "":
		return fmt.Sprintf("the preset %s allows nothing: the image's %s was asked for its registries, but %s; allow them by name", name, program, r.Failure)
	case len(r.Rules) == 0:
		note = fmt.Sprintf("the preset %s allows nothing: the image's %s names no registry by http or https", name, program)
	}
	if r.Skipped > 0 {
		note += fmt.Sprintf("; %d more left out (an address, another scheme, or past %d hosts)", r.Skipped, preset.MaxRules)
	}
	return note
}
