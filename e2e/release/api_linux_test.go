package release

import (
	"net/url"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

// TestAPI calls the routes for sandboxes, commands, files and snapshots. TestTraffic has those for policy and the log.
func TestAPI(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	shared := u.home.Mkdir(t, "shared")
	u.serve(lab.Set("launcher.clients", []map[string]any{{"name": "ci", "key": clientKey, "mount_roots": shared}}))
	c := u.client

	c.all("/v1/", []call{
		{201, "POST sandboxes", `{"id": "box", "labels": {"team": "a"}}`},
		{200, "POST sandboxes", `{"id": "box"}`},
		{400, "POST sandboxes", `{"no_such_field": 1}`},
		{404, "GET sandboxes/{missing}", ""},
		{404, "GET prompts", ""}, // it is the admin's
		{200, "POST sandboxes/{box}/relay", ""},
	})
	c.with("X-API-Key", "wrong").text(401, "GET /v1/sandboxes", "")
	c.with("X-API-Key", "").with("Authorization", "Bearer "+clientKey).text(200, "GET /v1/sandboxes", "")
	u.admin.text(409, "POST /v1/sandboxes", `{"id": "box"}`)
	reply, _ := c.open(200, "GET /v1/openapi.json", "")
	lab.Check(t, reply.Body.Close())

	instance := "instance=" + field[string](t, c.json(200, "GET /v1/sandboxes/{box}", ""), "instance")
	const box = "/v1/sandboxes/{box}/"
	c.query = instance
	callCommands(c, box)
	callFiles(c, box, 204)
	c.all(box, []call{
		{200, "POST files/exists", `{"path": "a.txt", "follow": true, "user": "sandbox"}`},
		{204, "POST manifest", manifest},
		{200, "POST ports", `{"port": 8000}`},
		{200, "GET network", ""},
		{200, "POST snapshots", `{}`},
		{200, "POST snapshots?client=ci", `{"name": "saved", "user": "sandbox"}`},
		{200, "POST restore", `{"snapshot": "saved"}`},
		{200, "POST restore?client=ci", `{"snapshot": "saved", "user": "sandbox"}`},
	})
	c.query = ""

	archive := u.admin.text(200, "GET /v1/snapshots/{saved}?client=ci", "")
	u.admin.all("/v1/", []call{
		{200, "PUT snapshots/{copy}?client=ci", archive},
		{200, "GET snapshots?client=ci", ""},
		{204, "DELETE snapshots/{copy}?client=ci", ""},
		{404, "GET snapshots/{copy}?client=ci", ""},
	})
	c.all("/v1/", []call{
		{201, "POST sandboxes", `{}`},
		{201, "POST sandboxes", `{"id": "full", "snapshot": "saved", "manifest": ` + manifest + `,
			"mounts": [{"host_path": "` + shared + `", "container_path": "/shared", "read_only": true}]}`},
		{204, "POST sandboxes/{full}/release", ""},
		{200, "GET sandboxes?state=released", ""},
		{200, "GET sandboxes?label=team%3Da", ""},
		{204, "DELETE sandboxes/{box}?" + instance, ""},
		{200, "POST sandboxes/{box}/resume?client=ci", ""},
		{404, "POST sandboxes/{missing}/resume", ""},
	})
	cursor := field[string](t, c.json(200, "GET /v1/sandboxes?limit=1", ""), "next_cursor")
	c.text(200, "GET /v1/sandboxes?cursor="+url.QueryEscape(cursor), "")

	_, code, _ := strings.Cut(strings.TrimSpace(u.ok("ui --print")), "=")
	u.admin.with("Authorization", "").all("/v1/", []call{
		{200, "POST session", `{"code": "` + code + `"}`},
		{401, "GET grants", ""},
	})
	pin(t, "api.txt", u.facts)
}

const manifest = `{"directories": [{"path": "made", "mode": "0750"}], "environment": {"A": "b"}, "ephemeral": ["made"], "user": "sandbox",
	"files": [{"path": "made/file", "content": "aGk=", "encoding": "base64", "mode": "0600"}]}`

// callCommands calls the routes that run commands, which the launcher and the agent share.
// A command takes a moment where a time of 0 would be left out.
func callCommands(c caller, prefix string) {
	c.t.Helper()
	c.all(prefix, []call{
		{200, "POST exec", `{"command": "true"}`},
		{200, "POST exec", `{"command": "cat", "dir": "/tmp", "shell": "/bin/sh", "login": true, "user": "sandbox", "env": {"A": "b"},
			"input": "x", "close_stdin": true, "yield_ms": 60000, "timeout_ms": 60000}`},
		{200, "POST exec", `{"command": "true", "terminal": true, "rows": 24, "cols": 80}`},
		{200, "POST exec", `{"command": "true", "scope": "build"}`},
		{200, "POST exec/stream", `{"command": "echo out; echo err >&2; sleep 0.01"}`},
		{200, "POST exec/stream", `{"command": "sleep 600", "dir": "/tmp", "shell": "/bin/sh", "login": true, "user": "sandbox", "env": {"A": "b"},
			"input": "x", "close_stdin": true, "yield_ms": 60000, "timeout_ms": 50}`},
		{200, "POST exec/stream", `{"command": "true", "terminal": true, "rows": 24, "cols": 80}`},
		{200, "POST exec/stream", `{"command": "true", "scope": "build"}`},
		{200, "POST run_bash", `{"command": "head -c 1100000 /dev/zero | tr '\\0' x"}`},
		{200, "POST run_bash", `{"command": "sleep 600", "timeout_ms": 50}`},
		{200, "POST run_python", `{"code": "print(1)"}`},
		{200, "POST run_python", `{"code": "print(1)", "timeout_ms": 60000}`},
		{404, "POST processes/{missing}/stop", ""},
	})
	cat := func() string {
		return "processes/{" + field[string](c.t, c.json(200, "POST "+prefix+"exec", `{"command": "cat", "yield_ms": 10}`), "process_id") + "}/"
	}
	first, second, third := cat(), cat(), cat()
	stream, place := c.open(200, "GET "+prefix+third+"stream", "")
	c.all(prefix, []call{
		{200, "GET processes", ""},
		{200, "POST " + first + "stdin", `{}`},
		{200, "POST " + first + "stdin", `{"input": "x", "close_stdin": true, "yield_ms": 60000}`},
		{200, "POST " + second + "stop", ""},
	})
	c.quiet().text(200, "POST "+prefix+third+"stdin", `{"input": "x", "close_stdin": true, "yield_ms": 1}`)
	c.read(stream, place)
}

// callFiles calls the routes for files, which the launcher and the agent share.
// They differ in the status for a call that has no result.
func callFiles(c caller, prefix string, done int) {
	c.t.Helper()
	c.text(200, "POST "+prefix+"run_bash", `{"command": "ln -s a.txt link; mkfifo fifo"}`)
	prefix += "files/"
	c.all(prefix, []call{
		{done, "POST mkdir", `{"path": "dir"}`},
		{done, "POST mkdir", `{"path": "gone", "mode": "0700", "user": "sandbox"}`},
		{200, "POST create", `{"path": "a.txt", "content": "one\ntwo\n"}`},
		{200, "POST create", `{"path": "a.gif", "content": "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7", "encoding": "base64", "mode": "0600", "user": "sandbox"}`},
		{409, "POST create", `{"path": "a.txt", "content": ""}`},
		{200, "POST read", `{"path": "a.gif"}`},
		{200, "POST read", `{"path": "a.txt", "start_line": 1, "end_line": 2, "max_bytes": 100, "user": "sandbox"}`},
		{404, "POST read", `{"path": "missing"}`},
		{409, "POST read", `{"path": "dir"}`},
		{400, "POST read", `{"path": "/etc/passwd"}`},
		{200, "POST stat", `{"path": "link"}`},
		{200, "POST stat", `{"path": "link", "follow": true, "user": "sandbox"}`},
		{200, "POST list", `{}`},
		{200, "POST list", `{"path": "dir", "depth": 1, "max_results": 10, "user": "sandbox"}`},
		{200, "POST glob", `{"pattern": "*.txt"}`},
		{200, "POST glob", `{"path": ".", "pattern": "*", "include_dirs": true, "max_results": 10, "user": "sandbox"}`},
		{200, "POST grep", `{"pattern": "one"}`},
		{200, "POST grep", `{"path": ".", "pattern": "ONE", "literal": true, "ignore_case": true, "glob": "*.txt", "max_results": 10, "user": "sandbox"}`},
		{200, "POST edit", `{"path": "a.txt", "old_string": "one", "new_string": "two"}`},
		{422, "POST edit", `{"path": "a.txt", "old_string": "two", "new_string": "x"}`},
		{422, "POST edit", `{"path": "a.txt", "old_string": "nine", "new_string": "x"}`},
		{200, "POST edit", `{"path": "a.txt", "old_string": "two", "new_string": "x", "replace_all": true, "user": "sandbox"}`},
		{200, "POST patch", `{"patch": "*** Begin Patch\n*** Add File: b.txt\n+b\n*** End Patch"}`},
		{200, "POST patch", `{"operations": [{"type": "update_file", "path": "b.txt", "diff": "@@\n-b\n+c\n", "move_to": "c.txt"}], "user": "sandbox"}`},
		{200, "POST patch", `{"operations": [{"type": "delete_file", "path": "c.txt"}]}`},
		{422, "POST patch", `{"patch": "no patch"}`},
		{200, "POST image", `{"path": "a.gif", "user": "sandbox"}`},
		{422, "POST image", `{"path": "a.txt"}`},
		{200, "POST upload", `{"files": [{"path": "dir", "content": ""}, {"path": "up", "content": "aGk=", "encoding": "base64", "mode": "0600"}], "user": "sandbox"}`},
		{200, "POST download", `{"paths": ["a.txt", "a.gif", "missing"], "user": "sandbox"}`},
		{done, "POST delete", `{"path": "up"}`},
		{done, "POST delete", `{"path": "gone", "recursive": true, "user": "sandbox"}`},
		{200, "PUT content?path=dir/put&append=true&mode=0600&user=sandbox", "text"},
		{200, "GET content?path=dir/put&user=sandbox", ""},
	})
	archive := c.text(200, "GET "+prefix+"tar?path=dir&follow=true&user=sandbox", "")
	c.text(200, "PUT "+prefix+"tar?path=/workspace&name=copy&user=sandbox", archive)
}
