package release

import (
	"os"
	"path/filepath"
	"testing"

	"sallyport/e2e/lab"
)

// writeHome has the programs fill a home, and returns it as an archive.
func writeHome(t *testing.T) string {
	u := newUser(t)
	u.serve(storedDaemon...)
	h := u.startHistory(19000)
	h.answer(func() {})
	h.changePolicy()
	h.sendTraffic(func() {})
	h.loseRecords()
	u.ok("url box")
	u.sh("box", `set -e; cd /workspace
		mkdir -p src/deep/er empty; echo nested >src/deep/er/file; printf '#!/bin/sh\n' >run.sh; printf '\0\377' >private; echo accent >café
		ln -s src/deep/er/file link; chmod 755 run.sh; chmod 600 private; chmod 700 src/deep; chmod 444 café
		find . -mindepth 1 -exec touch -h -d 2020-02-03T04:05:06Z {} +`).OK()
	u.ok("snapshot save box Before")
	u.sh("box", "echo after >/workspace/later").OK()

	u.startOwn("other", "--preset", "npm", "-e", "NPM_CONFIG_REGISTRY=https://registry.test")
	u.ok("revoke other always.test")
	u.ok("mode other isolated")

	// These two are still running when the home is packed, as at a power cut.
	u.client.all("", []call{
		{200, "POST /api/sandboxes", `{"sandbox_id": "thread", "user_id": "user", "max_shell_sessions": 3, "max_bash_sessions": 4}`},
		{201, "POST /v1/sandboxes", `{"id": "job", "labels": {"team": "a"}, "manifest": {"environment": {"FROM_MANIFEST": "three"}, "ephemeral": ["cache"],
			"files": [{"path": "kept", "content": "kept\n"}, {"path": "cache/file", "content": "ephemeral\n"}]}}`},
		{200, "POST /v1/sandboxes/{job}/snapshots", `{}`},
		{204, "POST /v1/sandboxes/{job}/release", ""},
	})
	u.ok("allow --for always job client.test")
	h.end("box")
	h.end("other")
	return u.pack("home.tar.gz")
}

// pack stops the daemon, and records its home as an archive, which it also returns. Left out are
// the config, which the user wrote, and what describes processes, whose ids and boot are this machine's.
func (u *user) pack(name string) string {
	t, archive := u.t, filepath.Join(*record, name)
	u.ok("stop")
	lab.Start(t, lab.Need(t, "tar"), "-czf", archive, "-C", u.home.Dir, "--sort=name", "--numeric-owner", "--owner=0", "--group=0",
		"--exclude=*.sock", "--exclude=./process/*/keeper.*", "--exclude=./process/*/sidecar.*", "--exclude=./config.yaml", ".").Wait().OK()
	content, err := os.ReadFile(archive)
	lab.Check(t, err)
	return string(content)
}

// storedDaemon keeps the lab's own paths and addresses out of what clients' sandboxes show.
var storedDaemon = []lab.Option{
	lab.Set("sandbox.mounts", nil),
	lab.Set("sandbox.container_prefix", "sallyport"),
	lab.Set("sandbox.network.allow_private", nil),
	lab.Set("sandbox.network.allow_domains", "daemon.test"),
}
