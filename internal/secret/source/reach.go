package source

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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

// check refuses a command that names a program or a file which a sandbox could change.
// It cannot know what else a program goes on to read.
func (c command) check() error {
	for _, word := range shellWord.FindAllString(c.line, -1) {
		word = strings.NewReplacer(`"`, "", "'", "", `\`, "").Replace(word)
		for _, part := range append(strings.Fields(word), word) { // it may be a script for another shell
			if way := c.wayToWord(part); way != "" {
				return fmt.Errorf("its command uses a path that the sandbox could change through %s; keep that outside the project and the writable mounts", way)
			}
		}
	}
	return nil
}

func (c command) wayToWord(word string) (way string) {
	if rest, ok := strings.CutPrefix(word, "~/"); ok {
		word = "$HOME/" + rest
	}
	if word = os.ExpandEnv(word); strings.Contains(word, "/") {
		return c.wayTo(filepath.Join("/", word))
	}
	for _, dir := range c.path { // where a link may lead into a mount
		if _, err := os.Lstat(filepath.Join(dir, word)); err == nil {
			return c.wayTo(filepath.Join(dir, word))
		}
	}
	return ""
}
