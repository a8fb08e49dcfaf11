package slow

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
	launcherhome "sallyport/internal/home"
	"sallyport/internal/localclient"
)

// pusher is a sandbox with a clone of acme/app, and the token of its forge.
type pusher struct {
	lab.Sandbox
	t     *testing.T
	forge lab.Host
}

const inClone = `export GIT_AUTHOR_NAME=Ann GIT_AUTHOR_EMAIL=ann@example.com GIT_COMMITTER_NAME=Bob GIT_COMMITTER_EMAIL=bob@example.com
	commit() { echo "$1" >>notes; git add .; git commit -qm "$1"; }; mkdir -p /tmp/app; cd /tmp/app; set -e; `

func gitEntry(forge lab.Host, repo string, push any) map[string]any {
	return map[string]any{"repo": forge.Name + repo, "push": push}
}

func newPusher(t *testing.T, forge lab.Host, push any, flags []string, options ...lab.Option) pusher {
	home := lab.NewHome(t, append([]lab.Option{
		lab.TrustOrigins(t), lab.Env("TOKEN=" + rand.Text()), lab.Set("sandbox.network.approval_timeout", 600),
		lab.Set("sandbox.network.git", []any{gitEntry(forge, "/acme/app", push), gitEntry(forge, "/acme/lib*", "deny")}),
	}, options...)...)
	p := pusher{home.NewSandbox(t, append(flags, "--secret", "TOKEN@"+forge.Name)...), t, forge}
	p.sh("git clone -q https://x:$TOKEN@%s/acme/app.git .", forge).OK()
	return p
}

func (p pusher) start(format string, args ...any) *lab.Process {
	return p.Home.Start(p.t, "exec", p.ID, "--", "bash", "-c", inClone+fmt.Sprintf(format, args...))
}

func (p pusher) sh(format string, args ...any) lab.Result {
	p.t.Helper()
	return p.start(format, args...).Wait()
}

func (p pusher) id(revision string) string {
	return strings.TrimSpace(p.sh("git rev-parse %s", revision).OK().Stdout)
}

func (p pusher) attend() {
	p.Home.Start(p.t, "watch", "--json").AwaitStderr("watching for prompts")
}

// held waits for the one prompt that holds something.
func (p pusher) held() (prompt api.Prompt) {
	p.t.Helper()
	lab.Eventually(p.t, "a prompt", func() bool {
		var prompts []api.Prompt
		lab.Check(p.t, json.Unmarshal([]byte(p.Home.Run(p.t, "prompts", "--json").OK().Stdout), &prompts))
		i := slices.IndexFunc(prompts, func(p api.Prompt) bool { return p.Waiting > 0 })
		if i >= 0 {
			prompt = prompts[i]
		}
		return i >= 0
	})
	return prompt
}

// approve says yes to the push that a script makes, and returns what was shown.
func (p pusher) approve(format string, args ...any) *api.PushReview {
	p.t.Helper()
	git := p.start(format, args...)
	prompt := p.held()
	p.Home.Run(p.t, "approve", prompt.ID).OK()
	git.Wait().OK()
	return prompt.Push
}

// wantPushes counts the requests that could have written to the forge.
func (p pusher) wantPushes(want int) {
	p.t.Helper()
	writes := slices.DeleteFunc(p.forge.Events(p.t), func(e servers.Event) bool {
		return e.Kind == servers.DNS || e.Kind == servers.Closed || e.Kind == servers.TLS || e.Kind == servers.TCP && strings.HasSuffix(e.To, ":443") ||
			strings.Contains(e.Detail, " GET ") || strings.HasSuffix(e.Detail, "/git-upload-pack")
	})
	if len(writes) != want {
		p.t.Errorf("the forge got %v, want %d writes", writes, want)
	}
}

func TestPushIsHeldShownApprovedAndLanded(t *testing.T) {
	t.Parallel()
	p := newPusher(t, lab.NewHost(t, "forge"), "ask", nil)
	p.sh(`commit "Add notes"; git push origin main`).WantFailure().WantText("! [remote rejected] main -> main (Sallyport: ", "nobody")
	p.attend()

	// Commits this alike are sent as deltas of each other.
	git := p.start(`for n in 1 2; do echo $n >>notes; git commit -qam "Step $n" -m "$(seq 300)"; done; git tag -am Release v1; git push --atomic origin main main:dev v1`)
	prompt := p.held()
	p.wantPushes(0)
	tip, push := p.id("main"), prompt.Push
	wantRefs := []api.PushRef{{Name: "refs/heads/main", Old: p.id("origin/main"), New: tip}, {Name: "refs/heads/dev", New: tip}, {Name: "refs/tags/v1", New: p.id("v1"), Tag: true}}
	var wantCommits []api.PushCommit
	for i, subject := range []string{"Step 2", "Step 1", "Add notes"} {
		wantCommits = append(wantCommits, api.PushCommit{ID: p.id(fmt.Sprint("main~", i)), Subject: subject, Author: "Ann <ann@example.com>"})
	}
	if push.Repo != p.forge.Name+"/acme/app" || !slices.Equal(push.Refs, wantRefs) || !slices.Equal(push.Commits, wantCommits) || push.Size == 0 || push.Notes != nil {
		t.Errorf("the prompt shows %+v", push)
	}
	p.Home.Run(t, "prompts").OK().WantText(prompt.ID)
	p.Home.Run(t, "approve", prompt.ID).OK()
	git.Wait().OK()
	p.sh("git ls-remote origin main").WantText(tip)

	// That yes covers no other push.
	git = p.start(`seq 5000 >big; commit Rewrite; git reset -q --soft main~2; git commit -qm Squash; git push -f origin main :dev`)
	prompt = p.held()
	if push := prompt.Push; !push.Refs[0].Delete && !push.Refs[1].Delete || len(push.Notes) != 1 || !strings.Contains(push.Notes[0], "forced") {
		t.Errorf("the prompt shows %+v", push)
	}
	lab.Check(t, localclient.New(launcherhome.Dir(p.Home.Dir)).Answer(t.Context(), prompt.ID, api.Answer{Allow: new(false), Reason: "keep the history"}))
	git.Wait().WantFailure().WantText("! [remote rejected] main -> main (Sallyport: ", "keep the history")
	p.wantPushes(1)

	// git would send a small change to a file as a delta of what only the forge has.
	p.approve("git push -f origin main")
	if push := p.approve(`cd $(mktemp -d); git clone -q --depth 1 https://%s/acme/app.git .; echo more >>big; commit Shallow; git push origin main`, p.forge); push.Notes != nil || len(push.Commits) != 1 {
		t.Errorf("the prompt shows %+v", push)
	}
}

func TestPushOutsideThePatternsLeavesTheOriginUntouched(t *testing.T) {
	t.Parallel()
	p := newPusher(t, lab.NewHost(t, "forge"), []string{"agent/**"}, nil)
	before := p.sh("git ls-remote origin").OK().Stdout
	p.sh("commit one; git tag v1").OK()
	for _, refs := range []string{"main", ":main", "v1", "main:agent/a main"} {
		p.sh("git push origin %s", refs).WantFailure().WantText("! [remote rejected]", "is not among the refs that may be pushed (agent/**)")
	}
	p.wantPushes(0)
	// Over 1 MB, git sends a probe first.
	p.sh("head -c 3M /dev/urandom >big; commit two; git push https://%s/acme/lib.git main:agent/a", p.forge).WantFailure().WantText("! [remote rejected]", "allows no push")
	p.wantPushes(0)
	p.sh("git push origin main").WantFailure().WantText("! [remote rejected] main -> main")
	p.sh("git ls-remote origin").WantStdout(before)
	p.Home.Run(t, "log", p.ID, "--json").OK().WantText("push_denied")

	p.sh("git -c http.version=HTTP/1.1 push origin main:agent/a main:agent/b; git push origin :agent/b; git ls-remote origin 'agent/*'").WantStdout(p.id("main") + "\trefs/heads/agent/a\n")
	p.Home.Run(t, "policy", "explain", p.forge.Name).OK().WantText("git entry: " + p.forge.Name + "/acme/app push agent/**")
}

func TestTokenCannotPushElsewhere(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"allowlist", "open"} {
		forge, packages := lab.NewHost(t, "forge"), lab.NewHost(t, "packages")
		p := newPusher(t, forge, []string{"**"},
			[]string{"--mode", mode, "--approval", "deny", "--allow", forge.Name, "--allow", forge.Port(22), "--allow", "*." + forge.Name, "--allow", packages.Name},
			lab.Set("sandbox.secrets", []any{map[string]any{"env": "SAME", "value": "$TOKEN", "hosts": []string{forge.Name, packages.Name}}}))
		p.sh("commit one; git ls-remote https://%s/evil/x.git", forge).OK()
		for _, url := range []string{"https://%s/evil/x.git", "https://%s/acme/App.git", "https://%s/acme/app.wiki.git", "https://gist.%s/1.git", "http://%s/acme/app.git"} {
			p.sh("git push "+url+" main", forge).WantFailure().WantText("remote: Sallyport refused", "no entry under git names")
		}
		p.sh("GIT_SSH_COMMAND='ssh -o StrictHostKeyChecking=no' git push ssh://git@%s/acme/app.git main", forge).WantFailure()
		for url, reason := range map[string]string{
			"%s/acme/app.git/../../evil/x.git/git-receive-pack": "ambiguous_request", "%s/evil/x.git/git-receive-pack": "push_denied",
			"api.%s/graphql": "outside_git_entries", "%s/api/v4/projects": "outside_git_entries", "%s/acme/app.git/git-upload-pack": "git_unreadable",
		} {
			p.sh(`curl -s --path-as-is -u "x:$TOKEN" -d data https://`+url, forge).WantText("Reason: " + reason)
		}
		p.sh(`curl -s -u "x:$SAME" -T notes https://%s/echo`, packages).WantText("Reason: outside_git_entries")
		packages.WantSilence(t, servers.DNS)
		p.wantPushes(0)
		p.sh("git push origin main").OK()
	}
}

func TestLargePushIsHeldInLittleMemory(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"docker", "process"} {
		t.Run(runtime, func(t *testing.T) {
			size, peak := 200<<20, func() int64 { return 0 }
			if runtime == "process" {
				lab.NeedProcessRuntime(t)
				size = 20 << 20
			}
			p := newPusher(t, lab.NewHost(t, "forge"), "ask", []string{"--runtime", runtime})
			p.attend()
			p.sh("git config core.compression 0; git config core.bigFileThreshold 1m; head -c %d /dev/urandom >big; commit Large", size).OK()
			if runtime == "docker" {
				peak = watchMemory(p.Container(t, "sidecar").Inspect(t, "{{.State.Pid}}"))
			}
			git := p.start("git push --progress origin main").Slow()
			for said := ""; !strings.Contains(said, "Total "); said = git.Output().Stderr { // it may take long on a busy machine
				lab.Eventually(t, "git to get on", func() bool { return git.Output().Stderr != said })
			}
			prompt := p.held()
			p.wantPushes(1) // the probe
			if push := prompt.Push; push.Size < int64(size) || len(push.Commits) != 1 || push.Commits[0].Subject != "Large" {
				t.Errorf("the prompt shows %+v", push)
			}
			p.Home.Run(t, "approve", prompt.ID).OK()
			git.Wait().OK()
			p.sh("git ls-remote origin main").WantText(p.id("main"))
			if most := peak(); most > 100<<20 {
				t.Errorf("the sidecar and its sockets held %d MiB", most>>20)
			} else if most > 0 {
				t.Logf("the sidecar and its sockets held %d MiB at most", most>>20)
			}
		})
	}
}
