package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// settings are the user's git configuration in a repository, in git's order.
type settings [][2]string

func (g git) readSettings(ctx context.Context) (all settings, err error) {
	out, err := g.run(ctx, "config", "-z", "--list", "--show-scope")
	for f := fields(out); len(f) >= 2; f = f[2:] {
		key, value, hasValue := strings.Cut(f[1], "\n")
		if !hasValue {
			value = "true"
		}
		if f[0] != "command" { // which are our own
			all = append(all, [2]string{key, value})
		}
	}
	return all, err
}

func (s settings) get(key string) string {
	for _, entry := range slices.Backward(s) {
		if entry[0] == key {
			return entry[1]
		}
	}
	return ""
}

func (s settings) isOn(key string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(s.get(key)))
}

// path returns the file that a setting names, for a checkout at root.
func (s settings) path(key, root string) string { return settingPath(s.get(key), root) }

func settingPath(value, dir string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	} else if value == "" || filepath.IsAbs(value) {
		return value
	}
	return filepath.Join(dir, value)
}

// withoutFilters returns settings that turn the user's filters off. Git would run them
// whenever it doubts an index entry, for the files that any .gitattributes names.
func (s settings) withoutFilters() (off []string) {
	for _, entry := range s {
		if key := entry[0]; strings.HasPrefix(key, "filter.") {
			driver := key[:strings.LastIndex(key, ".")]
			off = append(off, driver+".clean=", driver+".smudge=", driver+".process=", driver+".required=false")
		}
	}
	return off
}

// identity returns who commits, as NAME and EMAIL.
func (s settings) identity() (name, email string) {
	clean := strings.NewReplacer("<", "", ">", "", "\n", " ").Replace
	return clean(cmp.Or(s.get("author.name"), s.get("user.name"), os.Getenv("GIT_AUTHOR_NAME"), "Sandbox")),
		clean(cmp.Or(s.get("author.email"), s.get("user.email"), os.Getenv("GIT_AUTHOR_EMAIL"), os.Getenv("EMAIL"), "sandbox@localhost"))
}

// carried are the only settings that go into a copy. None names a program, a file or a credential.
var carried = regexp.MustCompile(`^(core\.(autocrlf|eol|safecrlf|filemode|symlinks|sparsecheckout|sparsecheckoutcone)|pull\.(rebase|ff)|push\.(default|autosetupremote)|` +
	`init\.defaultbranch|remote\.pushdefault|remote\..+\.(url|pushurl|fetch|push|tagopt|promisor|partialclonefilter)|` +
	`branch\..+\.(remote|pushremote|merge|rebase)|submodule\.(active|.+\.(url|active)))$`)

// forCopy returns the text of the copy's .git/config, but for its format.
func (s settings) forCopy() string {
	var b strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	name, email := s.identity()
	fmt.Fprintf(&b, "[core]\n\tbare = false\n\tlogallrefupdates = true\n[user]\n\tname = \"%s\"\n\temail = \"%s\"\n", quote(name), quote(email))
	for _, entry := range s {
		key, value := entry[0], withoutCredentials(entry[1])
		// A partial clone can have a remote that is named by its URL.
		if !carried.MatchString(key) || value == "" || strings.Contains(key, "://") {
			continue
		}
		last := strings.LastIndex(key, ".")
		section, subsection, has := strings.Cut(key[:last], ".")
		if has {
			section += ` "` + quote(subsection) + `"`
		}
		fmt.Fprintf(&b, "[%s]\n\t%s = \"%s\"\n", section, key[last+1:], quote(value))
	}
	return b.String()
}

var (
	helperURL = regexp.MustCompile(`^[\w+.-]+::`)
	fullURL   = regexp.MustCompile(`(?s)^([\w+.-]+://)(?:(.*)@)?([^@?#]*)`)
	scpSecret = regexp.MustCompile(`^([^@/:]+):[^@/]*(@[^@/]+:)`)
)

// withoutCredentials returns a value without a URL's user, password and query. An ssh user
// is kept. The address for a remote helper can be anything, so it is dropped.
func withoutCredentials(value string) string {
	if helperURL.MatchString(value) {
		return ""
	}
	parts := fullURL.FindStringSubmatch(value)
	if parts == nil {
		return scpSecret.ReplaceAllString(value, "$1$2")
	}
	if strings.ContainsAny(parts[2], "?#") { // where the password ends, or the query begins, cannot be told
		return ""
	}
	if user, _, _ := strings.Cut(parts[2], ":"); user != "" && strings.Contains(parts[1], "ssh") {
		return parts[1] + user + "@" + parts[3]
	}
	return parts[1] + parts[3]
}

// excludes returns the user's own ignore patterns, which are in no file of the checkout.
func (s settings) excludes(root, commonDir string) string {
	configHome := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(os.Getenv("HOME"), ".config"))
	global, _ := os.ReadFile(cmp.Or(s.path("core.excludesfile", root), filepath.Join(configHome, "git", "ignore")))
	return string(global) + "\n" + string(readGitFile(commonDir, "info/exclude")) + "\n"
}
