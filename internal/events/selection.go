package events

import (
	"slices"
	"strings"

	"sallyport/api"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
)

// Selection chooses sandboxes. The zero value chooses all.
type Selection struct {
	IDs    []string // it has one of these, unless there are none
	Labels []string // it has each KEY or KEY=VALUE
}

// IsAll reports whether s is sure to choose every sandbox.
func (s Selection) IsAll() bool { return len(s.IDs)+len(s.Labels) == 0 }

// Matches reports whether s chooses a sandbox with that id and those labels.
func (s Selection) Matches(id string, labels map[string]string) bool {
	lacks := func(label string) bool {
		key, want, exact := strings.Cut(label, "=")
		value, ok := labels[key]
		return !ok || exact && value != want
	}
	return (len(s.IDs) == 0 || slices.Contains(s.IDs, id)) && !slices.ContainsFunc(s.Labels, lacks)
}

// Has is Matches for a sandbox of the fleet.
func (s Selection) Has(sb *sandbox.Sandbox) bool {
	stored := sb.Stored()
	return s.Matches(stored.ID, stored.Spec.Labels)
}

// Select has w follow only some sandboxes. It is called before Next.
func (w *Watcher) Select(s Selection) { w.selection = s }

// dropUnselected takes the other sandboxes' records and answers out of c.
func (w *Watcher) dropUnselected(c *Changes) {
	chosen := map[string]bool{}
	for s := range w.reported {
		chosen[s.ID()] = true
	}
	for _, id := range c.Removed {
		chosen[id] = true
	}
	c.Records = slices.DeleteFunc(c.Records, func(r record.Record) bool { return !chosen[r.SandboxID] })
	if c.Answers != nil {
		all := append([]api.ClosedPrompt{}, c.Answers.Answers...)
		c.Answers.Answers = slices.DeleteFunc(all, func(p api.ClosedPrompt) bool { return !chosen[p.SandboxID] })
	}
}
