package review

import (
	"strings"
	"testing"

	"sallyport/internal/workspace"
)

const (
	status   = `git status -s | LC_ALL=C sort | paste -sd,`
	subjects = `git log --format=%s | paste -sd,`
)

func TestApplyKeepsCommitsAndLeavesTheRestUncommitted(t *testing.T) {
	r := newRig(t, project+`chmod 600 b`)
	r.inCopy(`echo 1 >>a; git commit -qam one; git mv d/c c; git commit -qm two; echo 2 >>b; echo n >n; echo i >ignored`)
	r.wantChanges("M a M b A c D d/c A n")
	r.want(r.review().Unapplied(), "5 changed files and 2 commits")
	for range 2 {
		r.apply()
		r.want(r.onHost(`git rev-parse main`), r.inCopy(`git rev-parse HEAD`))
		r.want(r.onHost(status+`; stat -c %a b; ls -A | paste -sd,`), " M b,?? n\n600\n.git,.gitignore,a,b,c,n")
		r.want(r.review().Unapplied(), "")
	}
	r.inCopy(`echo 3 >>b; git add -A; git commit -qm three; rm a`)
	r.wantChanges("D a M b")
	r.apply()
	r.want(r.onHost(status+`;`+subjects+`; cat b`), " D a\nthree,two,one,first\nb\n2\n3")
}

func TestTheUsersOwnChangesAreNeitherDoubledNorLost(t *testing.T) {
	const own = project + `echo staged >>a; git add a; echo unstaged >>a; echo mine >>b; echo new >new`
	for name, c := range map[string]struct{ inCopy, onHost, status, subjects string }{
		"left alone":             {`echo x >x; git add x; git commit -qm x x`, ``, " M b,?? new,MM a", "x,first"},
		"committed there":        {`echo x >x; git add -A; git commit -qm all`, ``, "", "all,first"},
		"committed on each side": {`echo x >x; git add -A; git commit -qm all`, `git add -A; git commit -qm mine`, "", "all,mine,first"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, own)
			r.inCopy(c.inCopy)
			r.onHost(c.onHost)
			r.wantChanges("A x")
			r.apply()
			r.want(r.onHost(status+`;`+subjects+`; tail -n3 a; cat b new x`), c.status+"\n"+c.subjects+"\n20\nstaged\nunstaged\nb\nmine\nnew\nx")
		})
	}
}

func TestTheCheckoutMayHaveMovedOn(t *testing.T) {
	r := newRig(t, project)
	r.inCopy(`sed -i 1s/$/sandbox/ a; git commit -qam one --author 'Agent <agent@example.test>'
		git checkout -qb side HEAD~; echo s >s; git add s; git commit -qm side; git checkout -q main; git merge -q -m merged side`)
	r.onHost(`sed -i 20s/$/committed/ a; git commit -qam mine; sed -i 10s/$/staged/ a; git add a; sed -i 15s/$/unstaged/ a`)
	r.apply()
	r.want(r.onHost(`grep '[a-z]' a | paste -sd,; git show :a | grep -c '[a-z]'; git show HEAD:a | grep -c '[a-z]'; git log --first-parent --format='%s %an'; git fsck --no-dangling;`+status),
		"1sandbox,10staged,15unstaged,20committed\n3\n2\nmerged Some User\none Agent\nmine Some User\nfirst Some User\nMM a")
	r.inCopy(`echo 2 >>b; git commit -qam two`)
	r.apply()
	r.want(r.onHost(`git log --first-parent --format=%s | paste -sd,`), "two,merged,one,mine,first")
	r.want(r.review().Unapplied(), "")
}

func TestAConflictChangesNothing(t *testing.T) {
	for name, c := range map[string]struct{ inCopy, onHost, want string }{
		"lines":             {`echo x >b`, `echo y >b`, "b: you and the sandbox have both changed it"},
		"commits":           {`echo x >b; git commit -qam x; echo y >b`, `echo y >b; git commit -qam y`, "changes what your branch has changed too"},
		"staged":            {`echo x >b; git commit -qam x`, `echo y >b; git add b; echo b >b`, "you have staged"},
		"an ignored file":   {`echo x >ignored; git add -f ignored`, `echo mine >ignored`, "you have another file of that name"},
		"deleted":           {`rm b`, `echo y >b`, "the sandbox has deleted it"},
		"a folder":          {`rm -r d; echo d >d`, `echo mine >d/mine`, "d: it is a folder here"},
		"a link on the way": {`mkdir l; echo x >l/pre-commit`, `ln -s .git/hooks l`, "l is a file or a link here"},
		"rewritten":         {`git commit -q --amend -m other`, ``, "has rewritten"},
		"in a merge":        {`git commit -q --allow-empty -m x`, `git rev-parse HEAD >.git/MERGE_HEAD`, "in the middle of a merge"},
		"a locked index":    {`echo x >b; git commit -qam x`, `touch .git/index.lock`, "index.lock"},
		"a locked branch":   {`echo x >b; git commit -qam x`, `touch .git/refs/heads/main.lock`, "main.lock"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, project)
			r.inCopy(c.inCopy + `; echo fine >>a; echo fine >0`)
			r.onHost(c.onHost)
			r.wantRefusal(workspace.ApplyOptions{}, c.want)
			if r.review().Unapplied() == "" {
				t.Error("the work counts as applied")
			}
		})
	}
}

func TestAFailureAtTheEndUndoesAll(t *testing.T) {
	r := newRig(t, project)
	r.inCopy(`rm -r d; echo d >d; rm b; mkdir -p b/b; echo b >b/b/b; echo x >>a; ln -s a l; git add -A; git commit -qm all`)
	before := r.onHost(everything)
	_, err := r.store.Apply(t.Context(), r.scanner, workspace.ApplyOptions{Before: func(*workspace.Review) { r.sh(string(r.store), `mv state was; mkdir state`) }})
	if err == nil || !strings.Contains(err.Error(), "nothing was changed") {
		t.Fatal(err)
	}
	r.want(r.onHost(everything), before)
	r.sh(string(r.store), `rmdir state; mv was state`)
	r.apply()
	r.want(r.onHost(everything), r.inCopy(everything))
}

func TestApplyToABranch(t *testing.T) {
	r := newRig(t, project+`echo mine >mine; git branch taken; echo '*.txt text' >.git/info/attributes`)
	r.inCopy(`echo x >b; git commit -qam x; printf 'n\r\n' >n.txt`)
	r.onHost(`echo y >b`)
	r.wantRefusal(workspace.ApplyOptions{Branch: "taken"}, "exists")
	r.wantRefusal(workspace.ApplyOptions{Branch: "main"}, "is checked out")
	r.wantRefusal(workspace.ApplyOptions{Branch: "a..b"}, "cannot name a branch")
	for range 2 {
		r.apply(workspace.ApplyOptions{Branch: "work"})
		r.want(r.onHost(status+`; cat b; git log --format=%s work; git diff --name-only main work; git show work:n.txt`), " M b,?? mine\ny\nKeep the sandbox's uncommitted changes\nx\nfirst\nb\nn.txt\nn")
		r.want(r.review().Unapplied(), "")
	}
	r.inCopy(`git add n.txt 2>/dev/null; git commit -qm n`)
	r.wantIn(r.review().Unapplied(), "2 commits")
	r.apply(workspace.ApplyOptions{Branch: "work"})
	r.want(r.onHost(`git rev-parse work; git fsck --no-dangling`), r.inCopy(`git rev-parse HEAD`))
	r.onHost(`git branch -f work main`)
	r.wantRefusal(workspace.ApplyOptions{Branch: "work"}, "exists")
}

func TestApplyBringsOnlyWhatWasShown(t *testing.T) {
	r := newRig(t, project)
	r.inCopy(`echo seen >b`)
	if err := r.review().MarkShown(); err != nil {
		t.Fatal(err)
	}
	r.inCopy(`echo unseen >b`)
	r.wantRefusal(workspace.ApplyOptions{}, workspace.ErrNotShown.Error())
	r.apply(workspace.ApplyOptions{Unseen: true})
	r.inCopy(`echo later >b`)
	r.apply()
	r.want(r.onHost(`cat b`), "later")
}

func TestOnlyTheFilesAndThenTheCommits(t *testing.T) {
	r := newRig(t, project)
	r.inCopy(`echo x >b; git commit -qam x`)
	r.apply(workspace.ApplyOptions{NoCommits: true})
	r.want(r.onHost(status+`;`+subjects), " M b\nfirst")
	r.wantIn(r.review().Unapplied(), "1 commit")
	r.apply()
	r.want(r.onHost(status+`;`+subjects), "\nx,first")
}

func TestOtherWorkCountsAsUnapplied(t *testing.T) {
	for want, script := range map[string]string{
		"the branch side":               `git checkout -qb side; git commit -q --allow-empty -m x; git checkout -q main; git pack-refs --all`,
		"the stash":                     `echo x >b; git stash -q`,
		"the worktree w":                `git worktree add -q --detach ../w`,
		"commits in the repository sub": `git -C sub commit -q --allow-empty -m x`,
		"1 path that cannot be applied": `git init -q new; echo x >new/x`,
		"commits that cannot be read":   `rm -r .git/HEAD`,
		"":                              `git branch same; git tag -a v -m v; git checkout -q --detach; git gc -q; git sparse-checkout set none`,
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, project+`git init -q sub; git -C sub commit -q --allow-empty -m first`)
			r.inCopy(script)
			r.want(r.review().Unapplied(), want)
		})
	}
}

func TestTheStoreOutlastsTheUsersObjects(t *testing.T) {
	r := newRig(t, project)
	r.inCopy(`echo x >>b; git commit -qam x`)
	r.onHost(`rm -rf .git`)
	r.wantIn(r.show(workspace.Display{}), " b\n+x\n")
	r.wantRefusal(workspace.ApplyOptions{}, "no longer a checkout")
}

func TestAMergedBranchCountsAsApplied(t *testing.T) {
	r := newRig(t, project)
	r.inCopy(`echo x >b; git commit -qam x; echo n >n`)
	r.onHost(`echo y >b; git commit -qam y`)
	r.apply(workspace.ApplyOptions{Branch: "work"})
	r.wantChanges("M b A n")
	r.onHost(`git merge -q -X ours -m merged work`)
	r.wantChanges("")
	r.inCopy(`echo more >>n; git add n; git commit -qm more`)
	r.apply()
	r.want(r.onHost(status+`; cat b n; git log -2 --format=%s`), "\ny\nn\nmore\nmore\nmerged")
}

func TestChangesThatTheSandboxUndoesCanBeGotBack(t *testing.T) {
	r := newRig(t, project+`sed -i 1s/$/mine/ a; echo mine >>b; echo mine >>d/c; echo mine >new`)
	r.inCopy(`git checkout -q a b; git clean -qf; echo x >>a; echo x >>d/c`)
	r.want(lines(r.review().Undone()), "a\nb\nnew")
	r.apply()
	r.want(r.onHost(`cat b; git restore --source $(git for-each-ref --format='%(objectname)' refs/sallyport/undone/) a b new; grep -c mine a b new`), "b\na:1\nb:1\nnew:1")
}
