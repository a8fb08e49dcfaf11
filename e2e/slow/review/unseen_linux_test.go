package review

import (
	"os"
	"strings"
	"testing"
	"time"

	"sallyport/internal/workspace"
)

func TestAMergeCannotHideWhatItChanges(t *testing.T) {
	t.Run("an old first parent", func(t *testing.T) {
		r := newRig(t, project+`echo unsafe >Makefile; git add .; git commit -qm old; echo safe >Makefile; git commit -qam mended`)
		r.inCopy(`git update-ref HEAD $(git commit-tree -p HEAD~ -p HEAD -m merge HEAD~^{tree})`)
		review := r.review()
		r.want(lines(review.OnlyInCommits()), "Makefile: what is committed is not what the file has now")
		r.wantIn(lines(review.Risks(t.Context())), "Makefile: a task or build file")
		r.wantIn(r.show(workspace.Display{View: workspace.Log}), "+unsafe")
	})
	t.Run("a later side that is dropped", func(t *testing.T) {
		r := newRig(t, project)
		r.inCopy(`git branch side; echo evil >b; git commit -qam evil; git checkout -q side; echo good >b; git commit -qam good
			git checkout -q main; git merge -q -s ours -m merge side; echo good >b`)
		r.want(lines(r.review().OnlyInCommits()), "b: what is committed is not what the file has now")
	})
}

func TestACommitThatDeletesWhatWasNotSentIsNamed(t *testing.T) {
	r := newRig(t, project+`echo x >Makefile; git add .; git commit -qm more; rm b`, func(o *workspace.Options) { o.Hide = []string{"Makefile"} })
	r.inCopy(`git update-index --force-remove Makefile; git commit -qam less`)
	review := r.review()
	r.want(lines(review.OnlyInCommits()), "Makefile: deleted, though the sandbox was not given it")
	r.wantIn(lines(review.Risks(t.Context())), "Makefile: a task or build file")
}

func TestACommitCannotMakeGitTrackAnIgnoredFile(t *testing.T) {
	r := newRig(t, project+`echo SECRET >ignored`)
	r.inCopy(`touch ignored; git add -f ignored; git commit -qm x; rm ignored`)
	r.wantRefusal(workspace.ApplyOptions{}, "ignored: a commit adds it")
	r.onHost(`rm ignored`)
	r.apply()
}

func TestIgnoringLessIsFlagged(t *testing.T) {
	for script, want := range map[string]bool{
		`: >.gitignore`: true, `rm .gitignore`: true, `echo '!ignored' >>.gitignore`: true, `echo '!*' >d/.gitignore`: true,
		`sed -i '$a/more' .gitignore; echo x >d/.gitignore`: false,
	} {
		t.Run(script, func(t *testing.T) {
			r := newRig(t, project)
			r.inCopy(script)
			if risks := lines(r.review().Risks(t.Context())); strings.Contains(risks, "ignores less") != want {
				t.Errorf("flagged: %q", risks)
			}
		})
	}
}

func TestWhatARiskyLinkLeadsToIsFlagged(t *testing.T) {
	r := newRig(t, project+`ln -s d .claude; ln -s b Makefile; ln -s a plain`)
	r.inCopy(`echo x | tee -a a b d/c`)
	r.want(lines(r.review().Risks(t.Context())), "b: a task or build file\nd/c: an agent's settings")
}

func TestCommitMessagesAreBoundedInAll(t *testing.T) {
	r := newRig(t, project)
	r.inCopy(`for i in {1..70}; do printf 'commit refs/heads/main\ncommitter A <a@b> 1 +0000\ndata 1000000\n%1000000s\n' ''; test $i != 1 || echo 'from HEAD^0'; done | git fast-import --quiet`)
	r.wantRefusal(workspace.ApplyOptions{}, "messages have over 64 MiB")
}

// A sandbox that had the checkout mounted could have made these.
func TestLinksInGitsFolderBringNothingIn(t *testing.T) {
	r := newRig(t, `mkdir ../other; cd ../other; `+project+`echo SECRET >s; git add s; git commit -qm s; cd ../host;`+project+`
		for f in MERGE_MSG info/{exclude,attributes,sparse-checkout}; do ln -sf $TOP/other/s .git/$f; done
		mkdir file link; echo "gitdir: $TOP/other/.git" >file/.git; ln -s $TOP/other/.git link/.git
		git init -q common; echo $TOP/other/.git >common/.git/commondir
		git init -q ../third; git -C ../third commit -q --allow-empty -m third; git -C ../third worktree add -q ../host/linked`)
	r.want(r.inCopy(`grep -r SECRET . || true; find . -name .git | sort | paste -sd,`), "./.git,./linked/.git")
	r.wantIn(lines(r.notes), "file is left out", "link is left out", "common is left out")
}

func TestAnOldHistoryLeavesTheCache(t *testing.T) {
	r := newRig(t, project)
	workspace.TrimCache(r.top + "/cache")
	dir, old := r.sh(r.top, `ls -d $TOP/cache/*`), time.Now().Add(-8*24*time.Hour)
	if err := os.Chtimes(dir, old, old); err != nil {
		t.Fatal(err)
	}
	workspace.TrimCache(r.top + "/cache")
	r.want(r.sh(r.top, `ls cache`), "")
}
