// Package kept remembers the placeholder of each secret's name, so that one which a program
// has saved works in later sandboxes too. Placeholders are random, and tell nothing of a value.
package kept

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"sallyport/internal/home"
	"sallyport/internal/secret"
)

// maxPrefixes is how many of a placeholder's latest prefixes go on working.
const maxPrefixes = 8

// Placeholder is a core, and the prefixes that it has had. The last is the present one.
type Placeholder struct {
	Core     string   `json:"core"`
	Prefixes []string `json:"prefixes"`
}

// mu guards the file, which only a home's daemon uses.
var mu sync.Mutex

// For returns the placeholder of s in this home, and makes one if there is none.
func For(dir home.Dir, s secret.Secret) (Placeholder, error) {
	mu.Lock()
	defer mu.Unlock()
	all, err := read(dir)
	if err != nil {
		return Placeholder{}, err
	}
	p, wanted := all[s.Env], s.WantedPrefix()
	if !p.valid() {
		p = Placeholder{Core: secret.NewPlaceholder()}
	} else if p.Prefixes[len(p.Prefixes)-1] == wanted || s.Value.IsZero() && s.Prefix == "" {
		return p, nil
	}
	p.Prefixes = append(slices.DeleteFunc(p.Prefixes, func(prefix string) bool { return prefix == wanted }), wanted)
	p.Prefixes = p.Prefixes[max(0, len(p.Prefixes)-maxPrefixes):]
	all[s.Env] = p
	data, _ := json.Marshal(all) // it holds only strings
	if err := home.WriteFile(dir.Placeholders(), data); err != nil {
		return p, fmt.Errorf("cannot keep the placeholder of %s: %w", s.Env, err)
	}
	return p, nil
}

func (p Placeholder) valid() bool {
	return len(p.Prefixes) > 0 && secret.IsPlaceholder(p.Core) && secret.Core(p.Core) == p.Core &&
		!slices.ContainsFunc(p.Prefixes, func(prefix string) bool { return !secret.IsPrefix(prefix) })
}

func read(dir home.Dir) (map[string]Placeholder, error) {
	var all map[string]Placeholder
	data, err := os.ReadFile(dir.Placeholders())
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w; delete it, and new sandboxes get new placeholders", dir.Placeholders(), err)
	}
	if all == nil {
		all = map[string]Placeholder{}
	}
	return all, nil
}
