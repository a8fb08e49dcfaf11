package lifetime

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"sallyport/internal/home"
	"sallyport/internal/store"
)

// terms are what can be changed of a sandbox's lifetime. A copy is kept outside the database,
// which may be restored from before the change. A sandbox goes only if both say so.
type terms struct {
	TTL    *time.Duration `json:"ttl,omitempty"`
	Untied bool           `json:"untied,omitempty"`
}

// readTerms returns the zero terms if none were ever written.
func readTerms(path string) (t terms, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	} else if err != nil {
		return t, err
	}
	err = json.Unmarshal(text, &t)
	return t, err
}

func writeTerms(path string, stored *store.Sandbox) error {
	text, err := json.Marshal(terms{TTL: stored.TTL, Untied: stored.Untied})
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	return home.WriteFile(path, text)
}

// extend gives stored those of t that keep the sandbox for longer, and reports whether there were any.
func (t terms) extend(stored *store.Sandbox) (extended bool) {
	if t.Untied && !stored.Untied {
		stored.Untied, extended = true, true
	}
	if expires := stored.Expires(); t.TTL != nil && !expires.IsZero() && (*t.TTL == 0 || stored.Began().Add(*t.TTL).After(expires)) {
		stored.TTL, extended = t.TTL, true
	}
	return extended
}
