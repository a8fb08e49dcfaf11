package slow

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

// checkout is a repository of the launcher's user, with one commit and an uncommitted change.
type checkout struct {
	*lab.Home
	dir string
}

func newCheckout(t testing.TB) checkout {
	home := lab.NewHome(t)
	c := checkout{home, home.Mkdir(t, "app")}
	c.sh(t, `git init -qb main; git config user.name Someone; git config user.email someone@example.test; git remote add origin https://me:hunter2@forge.test/app.git
		mkdir src; echo one >src/a; echo node_modules >.gitignore; git add .; git commit -qm first; echo mine >>src/a; echo hunter2 >.env; mkdir node_modules; touch node_modules/x`)
	return c
}

func (c checkout) sh(t testing.TB, script string) lab.Result {
	t.Helper()
	return c.RunProgram(t, "/bin/sh", "-ec", "cd "+c.dir+"; "+script).OK()
}

func (c checkout) wantNoRecords(t *testing.T) {
	t.Helper()
	if left, _ := filepath.Glob(filepath.Join(c.Dir, "copies", "*")); len(left) > 0 {
		t.Errorf("left in the home: %s", left)
	}
}

func TestWorkInAPrivateCopyIsReviewedAndApplied(t *testing.T) {
	t.Parallel()
	c := newCheckout(t)
	c.Run(t, "run", "-d", "--name", "box", "--copy", c.dir+"/src", "--hide", ".env", "--", "sleep", "600").OK()
	inside := func(script string) lab.Result { return c.Run(t, "exec", "box", "--", "bash", "-ec", script).OK() }
	inside(`pwd; cd ..; git status -s; ls -A; find . ! -user $(id -u); grep -r hunter2 . || true; test $(id -u) != 0`).WantStdout("/workspace/src\n M src/a\n.git\n.gitignore\nsrc\n")
	inside(`cd ..; echo two >b; git add b; git commit -qm second; git config a.b c; git worktree add -q /tmp/w; git worktree remove /tmp/w; git branch -qD w; git gc -q
		echo 'all:' >Makefile; mkdir node_modules; truncate -s 1T node_modules/huge`)

	c.Run(t, "diff", "box").OK().WantText("+two").WantText("second").WantText("Makefile: a task or build file")
	c.Run(t, "rm", "box").WantFailure().WantText("2 changed files and 1 commit")
	c.Run(t, "stop", "box").OK()
	c.Run(t, "diff", "--name-only", "box").OK().WantStdout("Makefile\nb\n")
	c.sh(t, `echo other >b`)
	c.Run(t, "apply", "box").WantFailure().WantText("you have another file of that name")
	c.sh(t, `rm b`)
	c.Run(t, "apply", "box").OK().WantText("Makefile: a task or build file")
	c.sh(t, `git log --format='%s by %an'; git status -s; cat src/a`).WantStdout("second by Someone\nfirst by Someone\n M src/a\n?? .env\n?? Makefile\none\nmine\n")

	c.Run(t, "start", "box").OK()
	inside(`echo three >>../b`)
	c.Run(t, "apply", "--branch", "work", "box").OK()
	c.sh(t, `git show work:b; cat b`).WantStdout("two\nthree\ntwo\n")
	c.Run(t, "rm", "box").OK()
	c.wantNoRecords(t)
	c.WantNothingLeft(t)
}

func TestAForegroundCopyIsKeptOnlyWithWorkInIt(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"docker", "process"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			if runtime == "process" {
				lab.NeedProcessRuntime(t)
			}
			c := newCheckout(t)
			run := func(name, script string) []string {
				return []string{"run", "--runtime", runtime, "--name", name, "--copy", c.dir, "--", "sh", "-c", script}
			}
			c.Run(t, run("idle", "git status -s")...).OK().WantStdout(" M src/a\n?? .env\n")
			c.Run(t, run("ended", "echo x >x; exit 3")...).WantCode(3).WantText("launcher apply ended")
			killed := c.Start(t, run("killed", "echo y >y; echo ready; sleep 600")...)
			killed.Await("ready")
			killed.Signal(syscall.SIGKILL)
			lab.Eventually(t, "the stop", func() bool { return c.Run(t, "ls", "-q", "--state", "stopped").Stdout == "ended\nkilled\n" })

			c.Run(t, "apply", "ended").OK()
			c.Run(t, "rm", "ended", "killed").WantFailure().WantText("killed is kept")
			if left := c.List(t); !slices.Equal(left, []string{"killed"}) {
				t.Errorf("the sandboxes are %q", left)
			}
			c.Run(t, "diff", "killed").OK().WantText("+y")
			c.Run(t, "rm", "--force", "killed").OK()
			c.wantNoRecords(t)
		})
	}
}

func TestAHostileCopyHarmsNothing(t *testing.T) {
	t.Parallel()
	c := newCheckout(t)
	ran := filepath.Join(c.dir, "ran")
	c.Run(t, "run", "--name", "box", "--user", "root", "--copy", c.dir, "--", "bash", "-ec", fmt.Sprintf(`
		echo '* filter=x diff=x' >.gitattributes; ln -s / out; printf '\e[2J\xe2\x80\xaetext\n' >$'\e]0;name\a'; git add .; git commit -qm $'\e[2Jevil'
		for hook in post-checkout post-merge post-index-change reference-transaction; do printf '#!/bin/sh\ntouch %[1]s\n' >.git/hooks/$hook; done; chmod +x .git/hooks/*
		for key in core.{fsmonitor,pager} filter.x.{clean,smudge} diff.x.textconv diff.external; do git config $key 'touch %[1]s #'; done
		mkdir -p .GIT/hooks; touch .GIT/hooks/pre-commit; truncate -s 1T huge; mkfifo pipe; echo x >locked; chmod 4000 locked; ln -s /dev/zero .git/packed-refs.new`, ran)).OK()

	for _, command := range []string{"diff", "apply"} {
		result := c.Run(t, command, "box").OK().WantText("huge: it has over 100 MiB").WantText(".GIT/hooks/pre-commit: some file systems").WantText("out: a link that leads out")
		if strings.ContainsAny(result.Stdout+result.Stderr, "\x1b\a\u202e") {
			t.Errorf("%s let an escape through: %q", command, result.Stdout+result.Stderr)
		}
	}
	c.sh(t, `git status; git fsck; test ! -e ran; test ! -e .GIT; test ! -e huge; test ! -e pipe; test ! -u locked; test -s locked; ! grep -r touch .git/config .git/hooks/post-*[^e]`)
	c.Run(t, "rm", "box").WantFailure().WantText("2 paths that cannot be applied")
}
