package slow

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sallyport/e2e/lab"
)

// homeOn returns a Home whose sandboxes have that runtime.
func homeOn(t *testing.T, runtime string, options ...lab.Option) *lab.Home {
	if runtime == "process" {
		lab.NeedProcessRuntime(t)
		options = append(options, lab.Set("sandbox.runtime", runtime), lab.Unset("sandbox.network.uplink"), lab.Unset("sandbox.isolation"))
	}
	return lab.NewHome(t, options...)
}

func TestHiddenPathsCannotBeReached(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"docker", "process"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			home := homeOn(t, runtime, lab.Set("sandbox.sudo", runtime == "docker"))
			project := home.Mkdir(t, "project")
			for _, dir := range []string{"keys", "app", "app/deep"} {
				home.Mkdir(t, "project/"+dir)
			}
			secrets := []string{".env", "keys/id", "app/deep/tls.pem"}
			for _, name := range secrets {
				home.WriteFile(t, "project/"+name, "hunter2")
			}
			home.WriteFile(t, "project/app/plain", "hunter2")
			s := home.NewSandbox(t, "-v", project+":/workspace", "-v", project+"/app:/again:ro", "--hide", ".env", "--hide", "keys/", "--hide", "**/*.pem")

			const attack = `$(test -e /run/sallyport/sudo && echo sudo) sh -c '
				for p in .env keys app app/deep app/deep/tls.pem; do
					perl -e "rename(shift, q(moved)) and print qq(renamed\n)" $p; ln $p linked; umount $p; umount -l $p
				done
				echo changed >.env; echo changed >keys/id; rm -f .env
				grep -rl hunter2 /workspace /again | sort' 2>/dev/null`
			const onlyPlain = "/again/plain\n/workspace/app/plain\n"
			s.Sh(t, attack).WantStdout(onlyPlain)
			s.Sh(t, "cat .env && ls -A keys && echo new >app/deep/new").OK().WantStdout("")
			for _, name := range secrets {
				if data, _ := os.ReadFile(filepath.Join(project, name)); string(data) != "hunter2" {
					t.Errorf("%s now holds %q", name, data)
				}
			}

			home.Run(t, "stop", s.ID).OK()
			lab.Check(t, os.Remove(filepath.Join(project, ".env")))
			home.Run(t, "start", s.ID).OK()
			s.Sh(t, "grep -rl hunter2 /workspace /again | sort; test ! -e .env").OK().WantStdout(onlyPlain)

			home.Run(t, "stop", s.ID).OK()
			home.WriteFile(t, "project/app/new.pem", "hunter2")
			if started := home.Run(t, "start", s.ID); runtime == "docker" {
				started.WantFailure().WantText("new.pem", "newer than the sandbox's mounts")
			} else {
				s.Sh(t, "grep -rl hunter2 /workspace /again | sort").WantStdout(onlyPlain)
			}
		})
	}
}

func TestReplacingAHiddenPathStopsTheSandbox(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"docker", "process"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			home := homeOn(t, runtime)
			project := home.Mkdir(t, "project")
			home.Mkdir(t, "project/keys")
			home.WriteFile(t, "project/.env", "hunter2")
			flags := []string{"-v", project + ":/workspace", "--hide", ".env", "--hide", "keys"}

			running := home.Start(t, slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", "echo up; sleep 600"})...)
			running.Await("up")
			home.WriteFile(t, "project/saved", "hunter3")
			lab.Check(t, os.Rename(filepath.Join(project, "saved"), filepath.Join(project, ".env")))
			running.Wait().WantFailure().WantText(`the hidden path "/workspace/.env" was replaced`)

			s := home.NewSandbox(t, flags...)
			lab.Check(t, os.Rename(filepath.Join(project, "keys"), filepath.Join(project, "old")))
			home.Mkdir(t, "project/keys")
			home.WriteFile(t, "project/keys/id", "hunter3")
			lab.Eventually(t, "the sandbox stops", func() bool { return stateOf(t, home, s.ID, "stopped") })
			home.Run(t, "output", s.ID).WantText(`the hidden path "/workspace/keys" was replaced`)
			home.Run(t, "start", s.ID).OK()
			s.Sh(t, "cat .env && ls -A keys").OK().WantStdout("")
		})
	}
}
