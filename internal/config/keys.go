package config

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"sallyport/internal/proxyconf"
)

// ignoredKeys may stand under sandbox in a DeerFlow file. None of them narrows
// what a sandbox can reach here, so a note is enough.
var ignoredKeys = strings.Fields(`
	use allow_host_bash provisioner_url
	api_key base_url domain template project_id workspace_id home_dir sticky max_duration
	cpus cpu_cores memory_mb memory_mib
	reconciliation_grace_seconds reconciliation_interval_seconds reconciliation_max_items
	reconciliation_max_pages reconciliation_max_seconds reconciliation_orphan_ttl_seconds`)

func (d *decoder) ignore(f field) error {
	d.ignored = append(d.ignored, f)
	return nil
}

func (d *decoder) noteIgnored() {
	if len(d.ignored) == 0 {
		return
	}
	names := make([]string, len(d.ignored))
	for i, f := range d.ignored {
		names[i] = f.key
	}
	d.note(d.ignored[0].line, "these DeerFlow settings have no effect here: "+strings.Join(names, ", ")+hostBashAdvice(names))
}

func (d *decoder) unknownKey(f field, known keys) error {
	name := printableKey(f.key)
	if strings.Contains(f.key, ":") {
		return d.errorf(f.line, "unknown key %q under %s; put a space after the colon", name, f.parent)
	}
	if home := d.homeOf(f.key); home != "" {
		return d.errorf(f.line, "unknown key %q under %s; it belongs under %s", name, f.parent, home)
	}
	return d.errorf(f.line, "unknown key %q under %s; the nearest known key is %q",
		name, f.parent, nearest(name, slices.Sorted(maps.Keys(known))))
}

// homeOf returns the block where key belongs, or "" if it is not one of ours.
func (d *decoder) homeOf(key string) string {
	if key == "sandbox" || key == "launcher" {
		return "no other key, at the start of its line"
	}
	for _, block := range []struct {
		path string
		keys keys
	}{
		{"sandbox.network", d.networkKeys(new(Network))},
		{"sandbox.network.limits", d.limitKeys(new(proxyconf.Limits))},
		{"sandbox.resources", d.resourceKeys(new(Resources))},
		{"sandbox.mounts", d.mountKeys(new(Mount))},
		{"launcher", d.launcherKeys(new(Launcher))},
	} {
		if block.keys[key] != nil {
			return block.path
		}
	}
	if d.sandboxKeys(new(Sandbox), new(Launcher))[key] != nil && !slices.Contains(ignoredKeys, key) {
		return "sandbox"
	}
	return ""
}

// checkForeign judges a top-level key that is not ours. Such keys are skipped so
// that a whole DeerFlow file loads, but one that was meant for us must not be.
func (d *decoder) checkForeign(f field) error {
	name := printableKey(f.key)
	// The first word, so that sandbox.network is caught too.
	word, _, _ := strings.Cut(strings.ToLower(name), ".")
	home := d.homeOf(word)
	switch {
	case distance(word, "launcher") <= 2:
		return d.errorf(f.line, `unknown key %q; the nearest known key is "launcher"`, name)
	case d.view == launcherOnly && home != "launcher":
		return nil
	case strings.IndexFunc(f.key, unicode.IsSpace) == 0 || strings.IndexFunc(f.key, isInvisible) == 0:
		return d.errorf(f.line, "this line starts with the character %U, which YAML does not count as indentation; use spaces", []rune(f.key)[0])
	case distance(word, "sandbox") <= 2:
		return d.errorf(f.line, `unknown key %q; the nearest known key is "sandbox"`, name)
	case word == "memory" && f.node.Kind != yaml.ScalarNode: // DeerFlow's own block of that name
		return nil
	case home != "":
		return d.errorf(f.line, "%q is at the top level, but belongs under %s; indent it there", name, home)
	}
	for _, key := range []string{"network", "allow_domains", "deny_domains"} {
		if distance(word, key) <= 2 {
			return d.errorf(f.line, "unknown key %q; the nearest known key is %q, under %s", name, key, d.homeOf(key))
		}
	}
	return nil
}

func isInvisible(c rune) bool { return unicode.Is(unicode.Cf, c) }

// printableKey cuts a key where a value may have run into it, as in
// {TOKEN=secret} or {upstream_proxy:http://user:password@host}.
func printableKey(key string) string {
	const limit = 64
	end := min(len(key), limit)
	if i := strings.IndexAny(key[:end], ":=@ \n"); i >= 0 {
		end = i
	}
	if end < len(key) {
		return key[:end] + "..."
	}
	return key
}

// nearest returns the name that word is closest to. A name that word abbreviates
// or extends counts as one edit away.
func nearest(word string, names []string) string {
	word = strings.ToLower(word)
	cost := func(name string) int {
		edits := distance(word, name)
		if len(word) > 2 && (strings.HasPrefix(name, word) || strings.HasPrefix(word, name)) {
			return min(edits, 1)
		}
		return edits
	}
	return slices.MinFunc(names, func(a, b string) int { return cost(a) - cost(b) })
}

// distance is the Levenshtein distance in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
