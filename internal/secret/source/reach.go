package source

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

// This file keeps a sandbox from reading a secret's file, and from choosing what is read or run.

func checkFile(path string, reach []runtime.Mount) error {
	if way := cmp.Or(mount.Holding(reach, path), mount.PlantedLink(reach, path)); way != "" {
		return fmt.Errorf("the sandbox could read or change its file %s through %s; keep the file outside the project and the mounts", path, way)
	}
	return nil
}

func newCommand(line string, reach []runtime.Mount) command {
	c := command{line: line, writable: slices.DeleteFunc(slices.Clone(reach), func(m runtime.Mount) bool { return m.ReadOnly })}
	c.path = slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) || c.wayTo(dir) != "" })
	if len(c.path) == 0 { // an empty PATH means the working directory
		c.path = []string{"/usr/bin", "/bin"}
	}
	return c
}

// wayTo returns the mount or the link by which a sandbox could change path, or "".
func (c command) wayTo(path string) string {
	return cmp.Or(mount.Holding(c.writable, path), mount.PlantedLink(c.writable, path))
}

// shellWord matches a word with its quotes, and the parts of one like --config=FILE.
var shellWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\;&|<>()=` + "`" + `])+`)

// outOfReach returns env without what leads to a path that a sandbox could change, since programs
// load code and settings from such variables. A search path loses only those folders.
func (c command) outOfReach(env []string) (kept []string) {
	leadsIn := func(text string) bool {
		return slices.ContainsFunc(parts(text), func(part string) bool { return filepath.IsAbs(part) && c.wayTo(part) != "" })
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if !leadsIn(value) {
			kept = append(kept, variable)
		} else if rest := slices.DeleteFunc(filepath.SplitList(value), leadsIn); strings.HasSuffix(name, "PATH") && len(rest) > 0 {
			kept = append(kept, name+"="+strings.Join(rest, ":"))
		}
	}
	return kept
}

// parts returns text and each piece that may be a path, as in a list or a script for another shell.
func parts(text string) []string {
	return slices.Concat(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == ':' || r == '=' }), filepath.SplitList(text), []string{text})
}

// check refuses a command that names a program or a file which a sandbox could change.
// It cannot know what else a program goes on to read.
func (c command) check() error {
	dir, previous := "/", ""
	for _, word := range shellWord.FindAllString(c.line, -1) {
		word = strings.NewReplacer(`"`, "", "'", "", `\`, "").Replace(word)
		for _, part := range parts(word) {
			if way := c.wayToWord(dir, part); way != "" {
				return fmt.Errorf("its command uses a path that the sandbox could change through %s; keep that outside the project and the writable mounts", way)
			}
		}
		if previous == "cd" {
			dir = pathOf(dir, word)
		}
		previous = word
	}
	return nil
}

// pathOf returns the path that word stands for to a shell in dir.
func pathOf(dir, word string) string {
	if word == "~" || strings.HasPrefix(word, "~/") {
		word = "$HOME" + word[1:]
	}
	if word = os.ExpandEnv(word); filepath.IsAbs(word) {
		dir = "/"
	}
	return filepath.Join(dir, word)
}

func (c command) wayToWord(dir, word string) (way string) {
	path := pathOf(dir, word)
	word = os.ExpandEnv(word)
	isPath := strings.Contains(word, "/")
	if isPath || dir != "/" {
		matches, _ := filepath.Glob(path) // a bad pattern is a plain name
		for _, path := range append(matches, path) {
			way = cmp.Or(way, c.wayTo(path))
		}
	}
	if way != "" || isPath {
		return way
	}
	for _, dir := range c.path { // where a link may lead into a mount
		if _, err := os.Lstat(filepath.Join(dir, word)); err == nil {
			return c.wayTo(filepath.Join(dir, word))
		}
	}
	return ""
}
