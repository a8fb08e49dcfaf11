package sandbox

import (
	"slices"

	"sallyport/internal/store"
)

// Stored returns the sandbox's stored form, which must not be edited.
func (s *Sandbox) Stored() *store.Sandbox { return s.stored.Load() }

// Update stores an edit of the sandbox together with a change of grants. After an error
// nothing has changed. edit gets a shallow copy, so it replaces maps and slices instead
// of editing them. It may be nil.
//
// A change of policy is in force only after Enforce or Tighten.
func (s *Sandbox) Update(grants store.Change, edit func(*store.Sandbox) error) error {
	if err := s.fleet.Err(); err != nil {
		return err
	}
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	current, stored := s.currentState(), *s.Stored()
	switch {
	case current == removed:
		return NotFound(stored.ID)
	case edit != nil:
		if err := edit(&stored); err != nil {
			return err
		}
	case current != creating: // its row exists already
		return s.fleet.Apply(grants)
	}
	err := s.write(current, &stored, grants)
	if err == nil {
		s.revise()
	}
	return err
}

// Apply stores a change, and gives a new revision to each sandbox whose grants it concerns.
func (f *Fleet) Apply(c store.Change) error {
	changed := slices.Clone(c.AddGrants)
	for _, g := range f.State.Grants() {
		if slices.Contains(c.RemoveGrants, g.ID) {
			changed = append(changed, g)
		}
	}
	if err := f.State.Apply(c); err != nil || len(changed) == 0 {
		return err
	}
	for _, s := range f.List() {
		if slices.ContainsFunc(changed, s.Knows) {
			s.revise()
		}
	}
	return nil
}

// revise tells watchers that the stored policy has changed, whether or not a sidecar will hear of it.
func (s *Sandbox) revise() { s.update(func() { s.revision++ }) }

// save stores the sandbox as it is in memory, even while the fleet closes.
func (s *Sandbox) save() error {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	return s.write(s.currentState(), new(*s.Stored()), store.Change{})
}

// editUnsaved changes the stored form in memory only, until the next save.
func (s *Sandbox) editUnsaved(edit func(*store.Sandbox)) {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	stored := *s.Stored()
	edit(&stored)
	s.update(func() { s.stored.Store(&stored) })
}

// write puts stored on disk, and only then makes it the sandbox's own. The caller holds saveMu.
func (s *Sandbox) write(as state, stored *store.Sandbox, c store.Change) error {
	if as != removed && !s.isUnlisted() {
		stored.Phase, c.Put = states[as].stored, stored
		if err := s.fleet.Apply(c); err != nil {
			return err
		}
	}
	s.update(func() { s.stored.Store(stored) })
	return nil
}

func (s *Sandbox) isUnlisted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unlisted
}
