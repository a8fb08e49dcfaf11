package e2e

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

// unusedVolume returns the name of a volume that does not exist yet, and goes with the test.
func unusedVolume(t *testing.T) string {
	t.Helper()
	name := lab.NewVolume(t)
	lab.Docker(t, "volume", "rm", name)
	return name
}

// callerName returns the name that the Home's user gets in a sandbox.
func callerName(home *lab.Home) string {
	if u, err := user.LookupId(strconv.Itoa(home.UID)); err == nil {
		return u.Username
	}
	return "user"
}

func TestNewVolumesAreTheUsers(t *testing.T) {
	t.Parallel()
	atHome, nested, seeded, empty, used := unusedVolume(t), unusedVolume(t), unusedVolume(t), lab.NewVolume(t), lab.NewVolume(t)
	home := lab.NewHome(t)
	project, account := home.Mkdir(t, "project")+":/workspace", "/home/"+callerName(home)
	lab.Docker(t, "run", "--rm", "--pull", "never", "--network", "none", "-v", used+":/used", lab.Image(t), "touch", "/used/roots")

	home.Run(t, "run", "-v", project, "-v", atHome+":"+account, "-v", nested+":"+account+"/.cache/pip", "-v", seeded+":/var/cache",
		"-v", empty+":/empty", "-v", used+":/used", "--", "sh", "-ec",
		"touch ~/kept ~/.cache/a ~/.cache/pip/a /var/cache/apt/a /empty/a; echo $HOME; stat -c %u /used /used/roots").OK().WantStdout(account + "\n0\n0\n")
	home.Run(t, "run", "-v", project, "-v", used+":"+account, "--", "stat", "-c", "%u", account).OK().WantStdout("0\n").
		WantText("the mount at " + account + " does not belong to")
}

func TestAnImagesEntrypointAndUser(t *testing.T) {
	t.Parallel()
	cache := unusedVolume(t)
	image := lab.DerivedImage(t, lab.Image(t), `useradd -m -u 4001 app; su app -c 'umask 077; mkdir ~/.tool; echo setting >~/.tool/rc'`,
		"USER app", `ENTRYPOINT ["env", "PREPARED=yes"]`)
	home := lab.NewHome(t, lab.Set("sandbox.image", image))
	const script = `echo more >>~/.tool/rc; touch /cache/$(id -u); echo ${PREPARED:-no} $(id -u) $HOME $(cat ~/.tool/rc)`

	home.Run(t, "run", "-v", cache+":/cache", "--", "sh", "-ec", script).OK().
		WantStdout("no 4001 /home/app setting more\n").WantText(`"env PREPARED=yes", is skipped`)
	r := home.Run(t, "run", "--entrypoint", "-v", home.Mkdir(t, "project")+":/cache", "--", "sh", "-ec", script).OK().
		WantStdout(fmt.Sprintf("yes %d /home/app setting more\n", home.UID))
	if strings.Contains(r.Stderr, "skipped") {
		t.Errorf("the entrypoint is said to be skipped: %s", r)
	}
}

func TestAIOBootsWithIDsThatTheImageUses(t *testing.T) {
	t.Parallel()
	standIn := standInImage(t)
	for name, prepare := range map[string]string{
		"taken": "groupadd -o -g %[2]d taken; useradd -o -u %[1]d -g 100 taken",
		"baked": "useradd -m -u 4001 gem; su gem -c 'mkdir ~/.config'; : %d %d",
	} {
		t.Run(name, func(t *testing.T) {
			home := lab.NewHome(t, lab.Set("sandbox.port", unusedPort(t)))
			image, project := lab.DerivedImage(t, standIn, fmt.Sprintf(prepare, home.UID, home.GID)), home.Mkdir(t, "project")
			r := home.Run(t, "run", "--image", image, "-v", project+":/workspace", "--", "sh", "-ec", `
				echo $(id -un) $(id -u gem):$(id -g gem) $(ps -C python3 -o uid=,gid=) $OPENSSL_armcap
				mkdir "$NPM_CONFIG_PREFIX/bin"; ln -s /bin/echo "$NPM_CONFIG_PREFIX/bin/installed"; installed globally
				curl -sf localhost:8080/cdp/json/version`).OK()
			r.WantText(fmt.Sprintf("gem %[1]d:%[2]d %[1]d %[2]d 0\nglobally\n", home.UID, home.GID), "stand-in")
			if left, err := os.ReadDir(project); len(left) > 0 || err != nil || strings.Contains(r.Stderr, "browser") {
				t.Errorf("the project holds %v (%v) after %s", left, err, r)
			}
		})
	}
}

// onEachRuntime runs test with the flags of each runtime. Both have these programs of this machine's.
func onEachRuntime(t *testing.T, programs []string, test func(t *testing.T, flags []string)) {
	t.Run("docker", func(t *testing.T) { test(t, lab.HostPrograms(t, programs...)) })
	t.Run("process", func(t *testing.T) {
		lab.NeedProcessRuntime(t)
		lab.HostPrograms(t, programs...)
		test(t, []string{"--runtime", "process"})
	})
}

func TestGitKnowsTheCallerAndNothingElse(t *testing.T) {
	t.Parallel()
	onEachRuntime(t, []string{"git"}, func(t *testing.T, flags []string) {
		home := lab.NewHome(t)
		home.WriteFile(t, "at-work", "[user]\nemail = ann@work.test\n")
		home.WriteFile(t, ".gitconfig", "[user]\nname = \"Änn \\\"A\\\" Lee\"\nemail = ann@home.test\nsigningkey = private\n[includeIf \"gitdir:~/work/\"]\npath = at-work\n")
		for _, name := range []string{"own", "work"} {
			dir := home.Mkdir(t, name)
			home.RunProgram(t, "/usr/bin/git", "init", "-q", dir).OK()
			flags = append(flags, "-v", dir+":/workspace/"+name)
		}
		home.Run(t, slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-ec", `
			commit() { git -C /workspace/$1 commit -q --allow-empty -m x; git -C /workspace/$1 log -1 --format='%an %ae %ce'; }
			commit own; commit work; git config user.signingkey || echo none
			git config --global user.name Inside; commit own
			git init -q /workspace/new; git -C /workspace/new config user.email new@repo.test; commit new`})...).OK().WantStdout(
			"Änn \"A\" Lee ann@home.test ann@home.test\nÄnn \"A\" Lee ann@work.test ann@work.test\nnone\n" +
				"Inside ann@home.test ann@home.test\nInside new@repo.test new@repo.test\n")
	})
}

func TestTheCallersTerminalIsKnownInside(t *testing.T) {
	t.Parallel()
	onEachRuntime(t, []string{"tput", "locale"}, func(t *testing.T, flags []string) {
		home := lab.NewHome(t, lab.Env("TERM=screen-256color", "COLORTERM=truecolor", "LANG=xx_XX.UTF-8"))
		s, describe := home.NewSandbox(t, flags...), []string{"--", "sh", "-c", "echo is $TERM $COLORTERM $(tput colors) $(locale charmap)"}
		for _, args := range [][]string{append([]string{"run"}, flags...), {"exec", s.ID}} {
			home.StartOnTerminal(t, 24, 200, slices.Concat(args, describe)...).WaitWithInputOpen().OK().WantText("is screen-256color truecolor 256 UTF-8")
		}
	})
}
