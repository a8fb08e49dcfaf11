package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

// runMounted runs a script in a new sandbox with one more mount.
func runMounted(t *testing.T, home *lab.Home, mount, script string, flags ...string) lab.Result {
	t.Helper()
	return home.Run(t, bash(append(append([]string{"run", "-v", mount}, flags...), "--"), script)...)
}

// wantGuarded checks that a mount is refused, or that the sandbox then finds
// the shell condition exposed to be false. Either way a message holds text.
func wantGuarded(t *testing.T, home *lab.Home, mount, exposed, text string, flags ...string) {
	t.Helper()
	r := runMounted(t, home, mount, "if "+exposed+"; then echo exposed; else echo masked; fi", flags...)
	if r.Code == ownFailure {
		wantOneMessage(t, r)
	} else {
		r.WantCode(0).WantStdout("masked\n")
	}
	if !hasNotice(r, text) {
		t.Errorf("want a message about %q from %s", text, r)
	}
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	lab.Check(t, err)
	return string(content)
}

func TestMountCannotExposeTheEngine(t *testing.T) {
	t.Parallel()
	engine := lab.NewEngine(t)
	home := lab.NewHome(t, engine.Option())
	link := filepath.Join(home.Mkdir(t, "links"), "innocent")
	lab.Check(t, os.Symlink(engine.Socket, link))

	wantGuarded(t, home, engine.Socket+":/m", "test -S /m", "Docker")
	wantGuarded(t, home, link+":/m:ro", "test -S /m", "Docker")
	wantGuarded(t, home, filepath.Dir(engine.Socket)+":/m:ro", "test -S /m/docker.sock", "Docker")
}

func TestMountCannotExposeTheHome(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)

	wantGuarded(t, home, home.Dir+":/m:ro", "test -e /m/launcher.sock", home.Dir)
	wantGuarded(t, home, filepath.Dir(home.Dir)+":/m", "test -e /m/home/launcher.sock", home.Dir)
	wantGuarded(t, home, home.Dir+"/config.yaml:/m", "echo '#' >>/m", home.Dir)
}

func TestMountCannotChangeTheConfigFile(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	project := home.Mkdir(t, "project")
	home.Mkdir(t, "project/conf")
	file := home.WriteConfig(t, "project/conf/sandbox.yaml")
	before := readFile(t, file)

	wantGuarded(t, home, project+":/m",
		"echo '#' >>/m/conf/sandbox.yaml || rm /m/conf/sandbox.yaml || mv /m/conf /m/aside", "sandbox.yaml", "-c", file)
	if readFile(t, file) != before {
		t.Error("the sandbox changed its config file")
	}
	runMounted(t, home, project+":/m:ro", "cat /m/conf/sandbox.yaml", "-c", file).OK().WantStdout(before)
}

func TestMountedRepositoryCannotRunCodeOnTheHost(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	repo := home.Mkdir(t, "repo")
	// There is no repository to guard yet, so a sandbox can make one.
	runMounted(t, home, repo+":/repo", "git init -q /repo").OK()
	config := readFile(t, repo, ".git/config")

	s := home.NewSandbox(t, "-v", repo+":/repo")
	for _, change := range []string{
		"touch .git/hooks/pre-commit",
		"mv .git/hooks .git/aside",
		"git config core.pager cat",
		"echo '#' >>.git/config",
		"rm .git/config",
		"mv .git aside",
	} {
		s.Sh(t, "cd /repo && ! { %s; }", change).WantCode(0)
	}
	if readFile(t, repo, ".git/config") != config {
		t.Error("the sandbox changed .git/config")
	}

	s.Sh(t, `cd /repo && echo text >file && git add file &&
		git -c user.name=Test -c user.email=test@example.test commit -q -m 'add a file' && git log --format=%%s`,
	).OK().WantStdout("add a file\n")
	if got := readFile(t, repo, ".git/COMMIT_EDITMSG"); got != "add a file\n" {
		t.Errorf("the host sees the commit message %q", got)
	}
}

func TestFilesInAWritableMountBelongToTheCaller(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	work := home.Mkdir(t, "work")

	r := runMounted(t, home, work+":/work", "touch /work/by-run ~/file && whoami").OK()
	if name := strings.TrimSpace(r.Stdout); name == "" || name == "root" {
		t.Errorf("want the name of an ordinary user from %s", r)
	}
	home.NewSandbox(t, "-v", work+":/work").Sh(t, "mkdir /work/by-exec").OK()

	for _, name := range []string{"by-run", "by-exec"} {
		info, err := os.Stat(filepath.Join(work, name))
		lab.Check(t, err)
		if owner := info.Sys().(*syscall.Stat_t); int(owner.Uid) != home.UID || int(owner.Gid) != home.GID {
			t.Errorf("%s belongs to %d:%d, want %d:%d", name, owner.Uid, owner.Gid, home.UID, home.GID)
		}
	}
}

func TestReadOnlyMount(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	dir := home.Mkdir(t, "data")
	home.WriteFile(t, "data/file", "content\n")

	runMounted(t, home, dir+":/data:ro", "cat /data/file && touch /data/new").
		WantCode(1).WantStdout("content\n").WantText("Read-only file system")
}

func TestNamedVolumeOutlivesItsSandbox(t *testing.T) {
	t.Parallel()
	volume := lab.NewVolume(t)
	home := lab.NewHome(t)

	runMounted(t, home, volume+":/cache", "echo kept >/cache/note").OK()
	runMounted(t, home, volume+":/other:ro", "cat /other/note && touch /other/new").
		WantCode(1).WantStdout("kept\n").WantText("Read-only file system")
}
