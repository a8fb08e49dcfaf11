package project

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/spec"
	"sallyport/internal/text"
)

// Rules returns the project's answers of the scope always as the rules of a file, and a
// note for each that has no such form.
func Rules(root string, grants []api.Grant) (rules allowlist.Spec, notes []string) {
	for _, g := range grants {
		if g.Scope != api.ScopeAlways || g.Source != spec.ProjectSource(root) {
			continue
		}
		host, err := allowlist.ParseRule(g.Rule)
		request, exact := requestRule(host, g)
		switch {
		case err == nil && g.Method == "" && g.Allow:
			rules.Allow = append(rules.Allow, host)
		case err == nil && g.Method == "":
			rules.Deny = append(rules.Deny, host)
		case err == nil && g.Allow && exact:
			rules.Requests = append(rules.Requests, request)
		default:
			notes = append(notes, fmt.Sprintf("left out, since no rule says just that: the answer about %s %s%s", g.Method, g.Rule, g.Path))
		}
	}
	if len(rules.Requests) > 0 {
		notes = append(notes, "a host under requests takes no request but those that this file, a recipe or a user's own file lists")
	}
	return rules, notes
}

// requestRule returns a rule for just the request that g is about. The sandbox chose its
// path, so one that would be a wider pattern has none.
func requestRule(host allowlist.Rule, g api.Grant) (r allowlist.RequestRule, ok bool) {
	method, methodErr := allowlist.ParseMethod(g.Method)
	path, pathErr := allowlist.ParseGlob(g.Path)
	r = allowlist.RequestRule{Host: host, Methods: []allowlist.Method{method}, Paths: []allowlist.Glob{path}}
	return r, methodErr == nil && pathErr == nil && !strings.ContainsAny(g.Path, `*?[]{}\%`) && !strings.Contains(g.Path, " ") && text.Plain(g.Path) == g.Path
}

// Format returns a file that holds only rules. It is empty if they are.
func Format(rules allowlist.Spec) ([]byte, error) {
	formatted, _, err := File{Root: "/"}.layer().Extend(rules)
	return formatted, err
}

// Merge adds to a project's file the rules that it lacks, and returns how many that is. It
// trusts nothing.
func Merge(root string, rules allowlist.Spec) (added int, err error) {
	f, err := Read(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if f.Text, added, err = f.layer().Extend(rules); err != nil || added == 0 {
		return 0, err
	}
	if len(f.Text) > maxSize {
		return 0, fmt.Errorf("%s would be larger than %d KiB; remove some grants", f.Path(), maxSize>>10)
	}
	return added, f.write()
}
