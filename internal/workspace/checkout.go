package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"sallyport/internal/workspace/gitindex"
)

// checkout is one of the user's repositories, with a working tree.
type checkout struct {
	git
	settings          settings
	gitDir, commonDir string
	format            gitindex.Format
	head, branch      string // each may be empty; the branch is a full ref
}

func openCheckout(ctx context.Context, root string) (c *checkout, err error) {
	c = &checkout{git: userGit(root)}
	c.env = append(c.env, "GIT_CEILING_DIRECTORIES="+filepath.Dir(root))
	out, err := c.run(ctx, "rev-parse", "--show-object-format", "--path-format=absolute", "--git-dir", "--git-common-dir")
	if err != nil {
		return nil, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 3 {
		return nil, fmt.Errorf("cannot find the repository of %s; a private copy needs git 2.31 or later", root)
	}
	c.format, c.gitDir, c.commonDir = gitindex.Format(lines[0]), lines[1], lines[2]
	if c.settings, err = c.readSettings(ctx); err != nil {
		return nil, err
	}
	c.git = c.with(c.settings.withoutFilters()...)
	if c.head, err = c.resolve(ctx, "HEAD"); err != nil {
		return nil, err
	}
	c.branch, _, err = c.ask(ctx, "symbolic-ref", "--quiet", "HEAD")
	return c, err
}

func (c *checkout) index(ctx context.Context) (entries []gitindex.Entry, err error) {
	out, err := c.run(ctx, "ls-files", "-z", "--stage", "-t")
	for _, line := range fields(out) {
		about, name, _ := strings.Cut(line, "\t")
		if f := strings.Fields(about); len(f) == 4 {
			stage, _ := strconv.Atoi(f[3])
			entries = append(entries, gitindex.Entry{Path: name, File: parseFile(f[1], f[2]), Stage: stage, SkipWorktree: f[0] == "S"})
		}
	}
	return entries, err
}

// attributes returns what the user's checkout says of each of paths, for one attribute.
func (c *checkout) attributes(ctx context.Context, attribute string, paths []string) (map[string]string, error) {
	out, err := c.feed(ctx, strings.Join(paths, "\x00"), "check-attr", "-z", "--stdin", attribute)
	values := map[string]string{}
	for f := strings.Split(out, "\x00"); len(f) >= 3; f = f[3:] {
		values[f[0]] = f[2]
	}
	return values, err
}

// unfinished names the operation that the checkout is in the middle of, or returns "".
func (c *checkout) unfinished() string {
	for marker, operation := range map[string]string{
		"MERGE_HEAD": "merge", "rebase-merge": "rebase", "rebase-apply": "rebase", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert", "BISECT_LOG": "bisect",
	} {
		if _, err := os.Lstat(filepath.Join(c.gitDir, marker)); err == nil {
			return operation
		}
	}
	return ""
}

func shortRef(ref string) string { return strings.TrimPrefix(ref, "refs/heads/") }
