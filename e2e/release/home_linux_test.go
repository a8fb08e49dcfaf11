package release

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/e2e/release/shape"
)

// TestStoredHome opens each release's home, and must find in it, by value, all that the release itself found.
func TestStoredHome(t *testing.T) {
	t.Parallel()
	if *record != "" {
		pin(t, "home.txt", openHome(t, writeHome(t)))
	}
	for _, release := range releases(t) {
		t.Run(release, func(t *testing.T) { // in turn, since the homes name the same ports
			wantNoBreaks(t, release, "home.txt", openHome(t, readFile(t, release, "home.tar.gz")))
		})
	}
}

// unpack returns a user whose home, at a new path, is a copy of a stored one.
func unpack(t *testing.T, archive string) *user {
	u := newUser(t)
	lab.Start(t, lab.Need(t, "tar"), "-xzpf", u.home.WriteFile(t, "home.tar.gz", archive), "-C", u.home.Dir).Wait().OK()
	return u
}

// openHome returns what the programs find in a home from writeHome.
func openHome(t *testing.T, archive string) shape.Facts {
	u := unpack(t, archive)
	moved := u.rejuvenate()
	u.home.WriteFile(t, "user.yaml", strings.Replace(userConfig(19001), "allow_domains: [", "allow_domains: [reloaded.test, ", 1))
	u.serve(storedDaemon...)
	u.admin, u.client = u.admin.quiet(), u.client.quiet() // only values count here
	u.facts.AddValues("token", u.admin.header.Get("Authorization"))

	u.findRecords(moved)
	u.findSandboxes()
	u.findSnapshots()
	u.startAgain()
	return u.facts
}

// find adds the values in the reply to a GET.
func (u *user) find(place, path string) {
	u.t.Helper()
	u.facts.AddExact(place, u.admin.quiet().json(200, "GET "+path, ""))
}

// findLines adds each line that a script prints in a sandbox.
func (u *user) findLines(place, id, script string) {
	u.t.Helper()
	for line := range strings.Lines(u.sh(id, script).OK().Stdout) {
		u.facts.Add(place, strings.TrimSpace(line))
	}
}

func (u *user) findRecords(moved time.Duration) {
	records := decodeAll(u.t, u.ok("log --json"))
	for _, r := range records {
		at, err := time.Parse(time.RFC3339, field[string](u.t, r, "time"))
		lab.Check(u.t, err)
		field[map[string]any](u.t, r)["time"] = at.Add(-moved).UTC().Format(time.RFC3339Nano)
	}
	u.facts.AddValues("records", records)

	// Each filter reads a column of its own.
	since := time.Now().Add(-2 * time.Hour).UTC().Format(time.RFC3339)
	for _, filter := range []string{"sandbox=other", "host=wild", "verdict=deny", "kind=gap,packets", "since=" + since} {
		var ids []any
		for _, r := range field[[]any](u.t, u.admin.json(200, "GET /v1/log?limit=1000&"+filter, ""), "records") {
			ids = append(ids, field[float64](u.t, r, "id"))
		}
		u.facts.AddValues("records with "+strings.TrimSuffix(filter, "="+since), ids)
	}

	for _, series := range field[[]any](u.t, u.admin.json(200, "GET /v1/traffic?sandbox=box&seconds=7200", ""), "series") {
		for _, direction := range []string{"up", "down"} {
			sum := 0.0
			for _, n := range field[[]any](u.t, series, direction) {
				sum += field[float64](u.t, n)
			}
			u.facts.AddValues(fmt.Sprintf("bytes %s for %q", direction, field[string](u.t, series, "host")), sum)
		}
	}
}

func (u *user) findSandboxes() {
	var sandboxes []any
	lab.Eventually(u.t, "every sandbox to be found stopped", func() bool {
		sandboxes = field[[]any](u.t, decode(u.t, u.ok("ls --json")))
		return !slices.ContainsFunc(sandboxes, func(s any) bool { return field[string](u.t, s, "state") != "stopped" })
	})
	for _, s := range sandboxes {
		delete(field[map[string]any](u.t, s), "revision") // which counts from the daemon's start
		id := field[string](u.t, s, "id")
		u.facts.AddExact("policy of "+id, u.admin.quiet().json(200, "GET /v1/sandboxes/"+id+"/policy", ""))
	}
	u.facts.AddExact("sandboxes", sandboxes)
	u.find("all", "/v1/grants")
}

// listFiles prints what is in the workspace: contents, links, types, modes and times.
const listFiles = `cd /workspace && find . -type f -exec sha256sum {} + &&
	TZ=UTC find . -mindepth 1 -type l -printf '%p -> %l\n' -o -printf '%p %y %m %TF %TH:%TM\n'`

func (u *user) findSnapshots() {
	u.find("all", "/v1/snapshots")
	u.facts.AddValues("archive of Before", fmt.Sprintf("%x", sha256.Sum256([]byte(u.admin.text(200, "GET /v1/snapshots/Before", "")))))
	u.ok("snapshot restore --name restored Before")
	u.findLines("files restored from Before", "restored", listFiles)
	u.client.text(201, "POST /v1/sandboxes", `{"id": "copy", "snapshot": "job"}`)
	u.findLines("files restored from job", "copy", listFiles)
	u.ok("rm restored copy")
}

// startAgain finds what shows only in a running sandbox.
func (u *user) startAgain() {
	u.ok("start box job")
	u.facts.AddValues("state of job", field[string](u.t, u.admin.json(200, "GET /v1/sandboxes/job", ""), "state"))
	u.findLines("files of box", "box", listFiles)
	u.findLines("inside box", "box", `echo "directory $PWD"
		env | grep -E '^(FROM_|API_KEY=)'
		echo "pids $(ulimit -u)"
		echo "shm $(df --output=size /dev/shm | tail -n 1 | tr -d ' ')"
		grep -o ' /data ro' /proc/self/mountinfo
		echo "authority $(tail -n 3 "$SSL_CERT_FILE" | tr -d '\n')"`)
	u.facts.AddValues("url of box", u.ok("url box"))
	u.admin.all("/v1/sandboxes/box/", []call{
		{200, "POST files/list", `{"path": "/var/tmp"}`}, // extra_paths
		{200, "POST ports", `{"port": 8000}`},
		{400, "POST ports", `{"port": 8001}`},
	})
	u.sh("box", "curl -sf http://revoked.test/").WantFailure()
	lab.Eventually(u.t, "a prompt", func() bool { return len(field[[]any](u.t, u.admin.json(200, "GET /v1/prompts", ""), "prompts")) > 0 })
	u.facts.AddValues("temporary_grant_ttl of box", field[float64](u.t, u.admin.json(200, "GET /v1/prompts", ""), "prompts", 0, "temporary_seconds"))

	// A reload applies its stored flags and keeps its revocation. It also brings today's addresses of the lab.
	u.ok("reload box")
	u.facts.AddExact("rules of box after a reload", field[any](u.t, u.admin.json(200, "GET /v1/sandboxes/box/policy", ""), "allow_domains"))
	u.findLines("statuses in box", "box", `for host in flag.test always.test www.socket.test www.route.test never.test revoked.test; do
		echo "$host $(curl -sk -o /dev/null -w '%{http_code}' https://$host/)"
	done`)

	u.findLines("inside job", "job", "env | grep ^FROM_; cat /workspace/kept /workspace/cache/file")
	u.facts.AddValues("job without its ephemeral files", field[any](u.t, u.client.json(200, "POST /v1/sandboxes/job/snapshots", `{"name": "new"}`), "contents"))
	u.ok("rm box job")
}
