// Package toolhosts asks an image's package managers which registries they use, so that
// a tool preset such as "pip" allows exactly those. It asks in a throwaway sandbox that
// has no network, no mounts and no secrets.
package toolhosts

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/config/preset"
	"sallyport/internal/record"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

// Finder serves the sandboxes of one fleet.
type Finder struct {
	fleet   *sandbox.Fleet
	probing chan struct{} // admits one probe at a time, so that sandboxes which start together share it
}

// New returns the fleet's finder.
func New(fleet *sandbox.Fleet) *Finder { return &Finder{fleet: fleet, probing: make(chan struct{}, 1)} }

// answers are what the tools said, by preset.
type answers = map[preset.Name]store.Tool

// unasked returns the tools that are still to be asked. Learning asks them all, though it
// allows nothing for that, so that it can tell which presets would fit.
func unasked(stored *store.Sandbox) []preset.Name {
	n := stored.Spec.Config.Network
	return slices.DeleteFunc(preset.Tools(), func(name preset.Name) bool {
		_, asked := stored.Tools[name]
		return asked || !n.Learn && !slices.Contains(n.Presets, name)
	})
}

// Prepare gives a new sandbox, in which nothing runs yet, the rules of its tool presets.
func (f *Finder) Prepare(ctx context.Context, s *sandbox.Sandbox, progress func(runtime.Progress)) error {
	notes, err := f.find(ctx, s)
	for _, note := range notes {
		progress(runtime.Progress{Note: note})
	}
	return err
}

// CatchUp does the same for presets that a reload has added, and puts their rules in force.
func (f *Finder) CatchUp(s *sandbox.Sandbox) (notes []string, err error) {
	// Before its first policy a sandbox may have no image yet. Its first session calls this again.
	if len(unasked(s.Stored())) == 0 || s.Info().State == api.StateStarting && !s.Status().Sent {
		return nil, nil
	}
	if notes, err = f.find(s.Context(), s); err != nil {
		return nil, err
	}
	return notes, s.Enforce()
}

// CatchUpQuietly is CatchUp for a file that changed while the launcher was away.
func (f *Finder) CatchUpQuietly(_ context.Context, s *sandbox.Sandbox) {
	if _, err := f.CatchUp(s); err != nil && s.Context().Err() == nil {
		slog.Warn("a sandbox lacks the hosts of a new preset", "sandbox", s.ID(), "error", err)
	}
}

// find asks the tools, stores and logs their answers, and returns notes on the presets in use.
func (f *Finder) find(ctx context.Context, s *sandbox.Sandbox) (notes []string, err error) {
	if len(unasked(s.Stored())) == 0 {
		return nil, nil
	}
	found, err := f.ask(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("cannot ask the image for the hosts of its presets: %w", err)
	}
	err = s.Update(store.Change{}, func(stored *store.Sandbox) error {
		wanted := unasked(stored) // a reload, or another call, may have come meanwhile
		maps.DeleteFunc(found, func(name preset.Name, _ store.Tool) bool { return !slices.Contains(wanted, name) })
		all := maps.Clone(found)
		maps.Copy(all, stored.Tools)
		stored.Tools = all
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f.report(s, found), nil
}

func (f *Finder) report(s *sandbox.Sandbox, found answers) (notes []string) {
	var records []record.Record
	for _, name := range slices.Sorted(maps.Keys(found)) {
		event := record.Record{Time: time.Now(), Kind: record.Policy, Verdict: record.Allow, Reason: preset.Reason, Rule: string(name)}
		note, inUse := describe(name, found[name]), slices.Contains(s.Stored().Spec.Config.Network.Presets, name)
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
	f.fleet.Log.Append(store.Entry{SandboxID: s.ID(), Records: records}, func(error) {})
	return notes
}

func describe(name preset.Name, t store.Tool) string {
	program := name.Program()
	note := fmt.Sprintf("the preset %s allows %s, as the image's %s is configured", name, preset.Join(t.Rules), program)
	switch {
	case t.Missing:
		return fmt.Sprintf("the preset %s allows nothing: the image has no %s on its PATH; allow the registry by name", name, program)
	case t.Failure != "":
		return fmt.Sprintf("the preset %s allows nothing: the image's %s was asked for its registries, but %s; allow them by name", name, program, t.Failure)
	case len(t.Rules) == 0:
		note = fmt.Sprintf("the preset %s allows nothing: the image's %s names no registry by http or https", name, program)
	}
	if t.Skipped > 0 {
		note += fmt.Sprintf("; %d more left out (an address, another scheme, or past %d hosts)", t.Skipped, preset.MaxRules)
	}
	return note
}
