package job

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrTableFull means that a Table is at its capacity, and that no item can be evicted.
var ErrTableFull = errors.New("the table is full")

// Item is a command or a session in a Table. It embeds an Entry.
type Item interface {
	entry() *Entry
	Release()
	// Evictable reports whether the item may be dropped to make room. The table is locked meanwhile.
	Evictable() bool
	// End is called once, when the item leaves the table.
	End(evicted bool)
}

// Entry is what a Table records about an item. ID and Created never change.
type Entry struct {
	ID      string
	Created time.Time

	mu    sync.Mutex
	used  time.Time
	users int // callers that have acquired the item, and so keep it from eviction
}

func (e *Entry) entry() *Entry { return e } //nolint:unused // Table calls it on the types that embed an Entry

func (e *Entry) addUsers(n int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.used = time.Now()
	e.users += n
}

// Release ends the use that began with Table.Acquire or Table.Open.
func (e *Entry) Release() { e.addUsers(-1) }

// LastUse returns when the item was last acquired or released, and whether anyone has it.
func (e *Entry) LastUse() (at time.Time, inUse bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.used.UTC(), e.users > 0
}

// Table holds a bounded number of items by id. The zero value is an empty table.
type Table[T Item] struct {
	mu    sync.Mutex
	items []T // the oldest first
}

func (t *Table[T]) indexLocked(id string) int {
	return slices.IndexFunc(t.items, func(item T) bool { return item.entry().ID == id })
}

// Get returns the item with id. That does not count as a use of it.
func (t *Table[T]) Get(id string) (item T, found bool) { return t.find(id, func(*Entry) {}) }

// Acquire returns the item with id, which the caller must Release.
func (t *Table[T]) Acquire(id string) (item T, found bool) {
	return t.find(id, func(e *Entry) { e.addUsers(+1) })
}

func (t *Table[T]) find(id string, whileLocked func(*Entry)) (item T, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.indexLocked(id)
	if i < 0 {
		return item, false
	}
	item = t.items[i]
	whileLocked(item.entry())
	return item, true
}

// Open is Acquire, but calls create, with the table locked, if no item has that id. If the
// table is full, the new item replaces the evictable one that was used longest ago.
func (t *Table[T]) Open(id string, capacity int, create func() (T, error)) (item T, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := t.indexLocked(id); i >= 0 {
		t.items[i].entry().addUsers(+1)
		return t.items[i], nil
	}
	victim := -1
	if len(t.items) >= capacity {
		victim = t.victimLocked()
		if victim < 0 {
			return item, ErrTableFull
		}
	}
	if item, err = create(); err != nil {
		return item, err
	}
	if victim >= 0 {
		t.items[victim].End(true)
		t.items = slices.Delete(t.items, victim, victim+1)
	}
	e := item.entry()
	e.ID, e.Created = id, time.Now().UTC()
	e.addUsers(+1)
	t.items = append(t.items, item)
	return item, nil
}

func (t *Table[T]) victimLocked() int {
	victim, oldest := -1, time.Time{}
	for i, item := range t.items {
		used, inUse := item.entry().LastUse()
		if !inUse && item.Evictable() && (victim < 0 || used.Before(oldest)) {
			victim, oldest = i, used
		}
	}
	return victim
}

// Remove ends the item with id, and reports whether there was one.
func (t *Table[T]) Remove(id string) bool {
	item, found := t.find(id, func(e *Entry) {
		t.items = slices.DeleteFunc(t.items, func(item T) bool { return item.entry() == e })
	})
	if found {
		item.End(false)
	}
	return found
}

// Clear ends every item.
func (t *Table[T]) Clear() {
	for _, item := range t.All() {
		t.Remove(item.entry().ID)
	}
}

// All returns the items, the oldest first.
func (t *Table[T]) All() []T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.items)
}
